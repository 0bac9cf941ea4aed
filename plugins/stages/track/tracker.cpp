#include "plugins/stages/track/tracker.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

using Round = Matcher::Round;

/// So many items in a row without a hit end an unconfirmed track.
constexpr std::int64_t kUnconfirmedMisses = 2;
/// An object stands once it has stayed within this share of its size for this long.
constexpr double kRestSizes = 0.2;
constexpr std::int64_t kRestNs = 3 * kNsPerSecond / 2;
/// The longer it has stood, the likelier it is still there. It is awaited so many times as long.
constexpr std::int64_t kRestFactor = 5;
/// A score that falls below the track's best means that the object is partly hidden, and its box
/// less sure. A tenth less doubles the filter's error. StrongSORT has the idea, with absolute
/// scores.
constexpr double kDoubtPerScore = 10;
/// The time constant of a track's appearance.
constexpr double kLookMemoryS = 1;

void learn_appearance(std::vector<float>& look, std::span<const float> seen, double seconds) {
  if (seen.empty()) return;
  if (look.size() != seen.size()) return look.assign(seen.begin(), seen.end());
  const auto share = static_cast<float>(std::min(seconds / kLookMemoryS, 0.25));
  for (std::size_t i = 0; i < look.size(); ++i) look[i] += share * (seen[i] - look[i]);
  scale_to_unit(look);
}

}  // namespace

void Tracker::reset() {
  tracks_.clear();
  free_notes_.clear();
  flights_ = {};
  is_first_item_ = true;
}

void Tracker::take_over(Tracker& old) {
  const Limits own = limits_;
  *this = std::move(old);
  limits_ = own;
}

bool Tracker::is_lost(const TrackState& track) const {
  const std::int64_t unseen_ns = now_ns_ - track.seen_ns;
  const std::int64_t max_age_ns = pace_.stretched(limits_.max_age_ns);
  if (track.number == 0) return unseen_ns > max_age_ns || track.misses >= kUnconfirmedMisses;
  const std::int64_t stood_ns = track.is_standing ? track.seen_ns - track.resting_ns : 0;
  const std::int64_t still_ns =
      kRestFactor * std::min(stood_ns, limits_.max_still_ns / kRestFactor);
  return unseen_ns > std::max(max_age_ns, still_ns);
}

void Tracker::update(std::span<Detection> detections, std::int64_t pts_ns, bool is_stale) {
  const double seconds = to_seconds(pts_ns - std::exchange(now_ns_, pts_ns));
  pace_.note(pts_ns);
  std::erase_if(tracks_, [this](const TrackState& track) {
    if (is_lost(track)) free_notes_.push_back(track.notes);
    return is_lost(track);
  });
  for (TrackState& track : tracks_) {
    if (is_stale || (track.is_standing && track.misses > 0)) track.filter.halt();
    track.filter.predict(seconds);
    track.is_new = track.is_newly_confirmed = false;
    ++track.misses;
  }

  thread_local Matcher matcher;
  matcher.begin(detections);
  const auto [across, down] = matcher.find_shift(tracks_);
  for (TrackState& track : tracks_) {
    if (!track.is_standing || track.misses == 1) track.filter.shift(across, down);
  }
  for (const Round round : {Round::strong, Round::weak, Round::near, Round::leap}) {
    if (round == Round::leap && (is_stale || seconds <= 0)) break;
    for (const auto [place, index] : matcher.match(tracks_, round)) {
      follow(tracks_[place], detections[index], round);
      hit(place, detections[index], is_stale);
    }
  }
  for (Detection& detection : detections) {
    if (!detection.is_taken && detection.is_strong && tracks_.size() < kMaxTracks)
      start(detection, is_stale);
  }
  if (!is_stale) find_flights(detections);
  is_first_item_ = false;
}

void Tracker::follow(TrackState& track, const Detection& detection, Round round) const {
  const double unseen_s = to_seconds(now_ns_ - track.seen_ns);
  learn_appearance(track.appearance, detection.embedding, unseen_s);
  if (round == Round::leap) return track.filter.leap_to(detection.box, unseen_s);
  track.filter.correct(detection.box,
                       1 + kDoubtPerScore * std::max(track.best_score - detection.score, 0.0F));
}

void Tracker::start(Detection& detection, bool is_stale) {
  TrackState& track = tracks_.emplace_back(detection.box);
  track.resting_ns = now_ns_;
  track.appearance = detection.embedding;
  track.notes = tracks_.size() - 1;
  if (!free_notes_.empty()) {
    track.notes = free_notes_.back();
    free_notes_.pop_back();
  }
  hit(static_cast<int>(tracks_.size()) - 1, detection, is_stale);
}

void Tracker::confirm_if_due(TrackState& track) {
  // What is in view from the start has had no earlier items to prove itself in.
  if (track.number == 0 && (track.hits >= limits_.min_hits || is_first_item_)) {
    track.number = ++last_number_;
    track.is_newly_confirmed = true;
  }
}

/// An unconfirmed track may have been given a neighbour's box. A flight overrules that.
void Tracker::find_flights(std::span<const Detection> detections) {
  constexpr std::int64_t kFlightHits = 3;
  flights_.begin_item(now_ns_);
  for (const Detection& detection : detections) {
    if (detection.place == Detection::kNoPlace) continue;
    TrackState& track = tracks_[detection.place];
    if (track.number != 0) continue;
    if (track.hits < kFlightHits) {
      if (const auto flight = flights_.take_flight_to(detection.box)) {
        track.first = flight->first;
        track.filter = BoxFilter(flight->second);
        track.filter.leap_to(detection.box, flight->step_s);
        track.hits = kFlightHits;
        confirm_if_due(track);
        continue;
      }
    }
    flights_.keep(detection.box);
  }
}

void Tracker::hit(int place, Detection& detection, bool is_stale) {
  TrackState& track = tracks_[place];
  track.last = detection.box;
  track.best_score = std::max(track.best_score, detection.score);
  track.labels |= detection.labels;
  track.seen_ns = now_ns_;
  track.misses = 0;
  if (!is_stale || track.hits == 0) ++track.hits;

  const ObjectBox box = track.filter.box();
  // One that steps out of the picture shrinks, and its centre hardly moves.
  const bool is_leaving =
      detection.is_at_edge && detection.box.area() < (1 - kRestSizes) * track.resting.area();
  if (is_leaving ||
      std::hypot(box.x - track.resting.x, box.y - track.resting.y) > kRestSizes * box.size()) {
    track.resting = box;
    track.resting_ns = now_ns_;
  }
  track.is_standing = now_ns_ - track.resting_ns >= kRestNs;

  confirm_if_due(track);
  detection.is_taken = true;
  detection.place = place;
}

}  // namespace penstock
