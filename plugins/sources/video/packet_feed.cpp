#include "plugins/sources/video/packet_feed.hpp"

namespace penstock {
namespace {

/// So many at once, and then the caller gets a look at its messages.
constexpr int kOutcomesAtOnce = 8;
/// A camera that is stopped has this long for the frames that have come. Its ring closes soon
/// after.
constexpr std::int64_t kLastFramesNs = 300'000'000;

}  // namespace

PacketFeed::PacketFeed(Ingest& ingest, VideoState& state, media::DecoderPool& pool,
                       gst::Inbox& inbox, std::stop_token stop)
    : ingest_(ingest),
      state_(state),
      pool_(pool),
      inbox_(inbox),
      stop_(std::move(stop)),
      placer_(state.timeline),
      feeder_(ingest, state) {}

bool PacketFeed::add(PacketPlacer::Placed placed, const std::stop_token& ending) {
  if (stream_ && !stream_->wait_for_room(ending)) return false;
  if (ingest_.media().wants_packets()) ingest_.media().tap(placed.frame.packet);
  if (!stream_) {
    join_pool(std::move(placed));
    return true;
  }
  stream_->add(std::move(placed.frame), placed.missing, placed.missing_pts_ns);
  membership_->wake();
  return true;
}

void PacketFeed::join_pool(PacketPlacer::Placed first) {
  const bool is_live = first.frame.is_live;
  stream_.emplace(ingest_, state_.rate_limit,
                  media::Stream::Options{.is_live = is_live,
                                         .is_paced = is_live || state_.timeline.is_realtime(),
                                         .on_outcome = [this] { inbox_.wake(); }});
  const media::Codec codec = first.frame.coding.codec;
  if (codec == media::Codec::other && state_.choice == media::Choice::hardware) {
    throw SourceError(SourceState::unsupported,
                      concat(R"(decode is "hardware", but the GPU does not decode )",
                             name_of(first.frame.coding)));
  }
  const media::Choice choice =
      codec == media::Codec::other ? media::Choice::software : state_.choice;
  stream_->add(std::move(first.frame), 0, 0);
  const auto warn = [this](const std::string& why) {
    state_.warn_of_software(ingest_.info(), why);
  };
  membership_.emplace(pool_, *stream_, codec,
                      media::DecoderPool::Wishes{choice, state_.rank, warn});
  has_joined_ = true;
  inbox_.wake();
}

bool PacketFeed::deliver() {
  if (!has_joined_ || is_refused_) return !is_refused_;
  is_refused_ = true;  // Unless this gets to its end.
  for (int count = 1;; ++count) {
    media::Stream::Next next = stream_->next();
    if (next.has_made_room) membership_->wake();
    if (!next.outcome) break;
    if (!feeder_.feed(std::move(*next.outcome), stream_->is_live(), stop_)) return false;
    if (count < kOutcomesAtOnce) continue;
    inbox_.wake();
    break;
  }
  is_refused_ = false;
  return true;
}

bool PacketFeed::finish() {
  if (has_joined_) {
    stream_->finish();
    membership_->wake();
    std::optional<std::int64_t> deadline_ns;
    try {
      while (deliver() && !stream_->is_over()) {
        if (stop_.stop_requested() && !deadline_ns) {
          deadline_ns = steady_ns() + (stream_->is_live() ? kLastFramesNs : 0);
        }
        if (deadline_ns && steady_ns() >= *deadline_ns) break;
        inbox_.wait(kLastFramesNs / 6);
      }
    } catch (const SourceError&) {
      discard(DropReason::error);
      throw;
    }
    discard(stop_.stop_requested() ? DropReason::shutdown : DropReason::error);
  }
  return !is_refused_ && !stop_.stop_requested();
}

/// What a camera has sent is accounted for, whatever becomes of it. The rest of a file is unread.
void PacketFeed::discard(DropReason reason) {
  membership_.reset();
  const std::uint64_t frames = stream_->discard();
  if (frames > 0 && stream_->is_live()) ingest_.media().drop(reason, frames);
}

}  // namespace penstock
