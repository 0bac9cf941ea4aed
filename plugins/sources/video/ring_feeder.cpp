#include "plugins/sources/video/ring_feeder.hpp"

namespace penstock {

bool RingFeeder::feed(media::Outcome outcome, bool is_live, const std::stop_token& stop) {
  if (const auto* loss = std::get_if<media::Loss>(&outcome)) {
    loss->reason ? ingest_.media().drop(*loss->reason, loss->frames) : ingest_.skip(loss->frames);
    lost_frames_ += loss->frames;
    if (loss->reason != DropReason::error) return true;
    if (!barren_since_ns_) barren_since_ns_ = steady_ns();
    barren_s_ = to_seconds(steady_ns() - *barren_since_ns_);
    return true;
  }
  auto& picture = std::get<media::Picture>(outcome);
  has_fed_ = true;
  has_fed_damage_ = has_fed_damage_ || picture.item.damaged;
  barren_since_ns_.reset();
  barren_s_ = 0;
  // A snapshot's picture may come after the blank items of a later series.
  if (picture.series > series_) ingest_.restart();
  series_ = std::max(series_, picture.series);
  if (is_live) {
    pacer_.wait(ingest_, picture.duration_ns, picture.due_ns);
  } else {
    state_.timeline.pace(picture.item.pts_ns, stop);
    if (stop.stop_requested()) return false;
    // A file is read ahead, so its frames arrive only now.
    picture.item.read_ns = steady_ns();
  }
  return ingest_.commit(std::move(picture.item), picture.format);
}

}  // namespace penstock
