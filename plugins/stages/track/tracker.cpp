#include "plugins/stages/track/tracker.hpp"

#include <algorithm>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

// Overlaps are intersection over union. The first is SORT's, and the second ByteTrack's.
constexpr double kStrongOverlap = 0.3;
constexpr double kWeakOverlap = 0.5;
/// Under another label, only much the same box is the same object: a car that is now a truck.
constexpr double kRelabelledOverlap = 0.6;

/// How many standard deviations from its prediction a box is still near.
constexpr double kNearSpreads = 3.5;
/// The overlap that near boxes must have when laid on each other.
constexpr double kNearLikeness = 0.4;

/// Where a detection and its track's estimate overlap by less, the estimate is usually the better.
constexpr double kAgreeingOverlap = 0.9;

/// The best that a track keeps. It bounds the assignment's work when all boxes overlap.
constexpr std::size_t kMaxOffers = 16;
/// So many items in a row without a hit end an unconfirmed track.
constexpr std::int64_t kUnconfirmedMisses = 2;

double overlap(const ObjectBox& a, const ObjectBox& b) {
  const auto shared = [](double apart, double one, double other) {
    return std::clamp((one + other) / 2 - std::abs(apart), 0.0, std::min(one, other));
  };
  const double both = shared(a.x - b.x, a.width, b.width) * shared(a.y - b.y, a.height, b.height);
  return both / (a.area() + b.area() - both);
}

/// From 0 to 1. It finds what is too small or too fast for its boxes to overlap.
double nearness(const BoxFilter& filter, const ObjectBox& seen) {
  const ObjectBox expected = filter.box();
  const double across = (seen.x - expected.x) / filter.spread_x() / kNearSpreads;
  const double down = (seen.y - expected.y) / filter.spread_y() / kNearSpreads;
  const double likeness = overlap({seen.x, seen.y, expected.width, expected.height}, seen);
  return likeness < kNearLikeness ? 0 : likeness * std::max(1 - std::hypot(across, down), 0.0);
}

}  // namespace

void Tracker::reset() {
  tracks_.clear();
  is_first_item_ = true;
}

void Tracker::update(std::span<Detection> detections, std::int64_t pts_ns, bool is_still) {
  const double seconds = to_seconds(pts_ns - std::exchange(now_ns_, pts_ns));
  std::erase_if(tracks_, [&](const Track& track) {
    return now_ns_ - track.seen_ns > max_age_ns_ ||
           (track.number == 0 && track.misses >= kUnconfirmedMisses);
  });
  for (Track& track : tracks_) {
    if (is_still) track.filter.halt();
    track.filter.predict(seconds);
    ++track.misses;
  }

  match(detections, {.min_overlap = kStrongOverlap});
  match(detections, {.takes_strong = false, .min_overlap = kWeakOverlap});
  match(detections, {.min_overlap = kStrongOverlap, .is_last = true});

  for (Detection& detection : detections) {
    if (detection.is_taken || !detection.is_strong || tracks_.size() == kMaxTracks) continue;
    hit(tracks_.emplace_back(Track{BoxFilter(detection.box)}), detection);
  }
  is_first_item_ = false;
}

void Tracker::match(std::span<Detection> detections, const Round& round) {
  columns_.clear();
  double widest = 0;
  for (int index = 0; index < std::ssize(detections); ++index) {
    const Detection& detection = detections[index];
    if (detection.is_taken || detection.is_strong != round.takes_strong) continue;
    columns_.push_back(index);
    widest = std::max(widest, detection.box.width);
  }
  std::ranges::sort(columns_, {},
                    [&](int index) { return std::pair(detections[index].box.x, index); });

  rows_.clear();
  assignment_.reset(detections.size());
  for (Track& track : tracks_) {
    if (track.misses == 0 || (track.number == 0 && !round.is_last)) continue;
    find_offers(track, detections, round, widest);
    rows_.push_back(&track);
    assignment_.add_row(offers_);
  }
  for (int index = 0; index < std::ssize(detections); ++index) {
    const int row = assignment_.row_of(index);
    if (row == Assignment::kNone) continue;
    rows_[row]->filter.correct(detections[index].box);
    hit(*rows_[row], detections[index]);
  }
}

void Tracker::find_offers(const Track& track, std::span<const Detection> detections,
                          const Round& round, double widest) {
  const ObjectBox expected = track.filter.box();
  // A track that has been missed is so unsure of its place that it would take a newcomer's.
  const bool may_be_near = round.is_last && track.misses == 1;
  const double reach = std::max((expected.width + widest) / 2,
                                may_be_near ? kNearSpreads * track.filter.spread_x() : 0);
  const auto x_of = [&](int index) { return detections[index].box.x; };

  offers_.clear();
  for (auto column = std::ranges::lower_bound(columns_, expected.x - reach, {}, x_of);
       column != columns_.end() && x_of(*column) <= expected.x + reach; ++column) {
    const Detection& detection = detections[*column];
    const double shared = overlap(expected, detection.box);
    double worth = 0;
    if (detection.label != track.label) {
      if (shared >= kRelabelledOverlap) worth = shared / 2;
    } else {
      if (shared >= round.min_overlap) worth = shared;
      if (may_be_near) worth += nearness(track.filter, detection.box);
    }
    if (worth > 0) offers_.push_back({*column, worth});
  }
  if (offers_.size() <= kMaxOffers) return;
  std::ranges::nth_element(offers_, offers_.begin() + kMaxOffers, std::greater(),
                           &Assignment::Offer::worth);
  offers_.resize(kMaxOffers);
}

void Tracker::hit(Track& track, Detection& detection) {
  track.label = detection.label;
  track.seen_ns = now_ns_;
  track.misses = 0;
  ++track.hits;
  // What is in view from the start has had no earlier items to prove itself in.
  if (track.number == 0 && (track.hits >= min_hits_ || is_first_item_)) {
    track.number = ++last_number_;
  }
  const ObjectBox estimate = track.filter.box();
  if (overlap(detection.box, estimate) < kAgreeingOverlap) detection.estimate = estimate;
  detection.is_taken = true;
  detection.track = track.number;
}

}  // namespace penstock
