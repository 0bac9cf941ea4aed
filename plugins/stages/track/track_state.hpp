#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "plugins/stages/track/box_filter.hpp"

namespace penstock {

/// Leaves it empty if it has no direction.
inline void scale_to_unit(std::vector<float>& numbers) {
  const float length =
      std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0F));
  if (!(length > 0 && std::isfinite(length))) numbers.clear();
  for (float& number : numbers) number /= length;
}

/// An object of one item, as the tracker takes it and gives it back.
struct Detection {
  static constexpr int kNoPlace = -1;

  ObjectBox box;
  /// One bit, which stands for its label. With those of its duplicates once they are merged.
  std::uint64_t labels = 0;
  float score = 1;
  bool is_strong = true;         ///< A weak one may continue a track, but starts none.
  bool is_at_edge = false;       ///< Of the picture, which may cut it off.
  std::vector<float> embedding;  ///< Of length 1, or empty.

  // Set by `Tracker::update`.
  bool is_taken = false;
  std::optional<int> duplicates;  ///< The better detection that is the same object.
  int place = kNoPlace;           ///< Of its track among the tracker's, until the next `update`.
};

/// What the tracker knows of one object.
struct TrackState {
  explicit TrackState(const ObjectBox& seen)
      : filter(seen), first(seen), last(seen), resting(seen) {}

  BoxFilter filter;
  ObjectBox first;
  ObjectBox last;     ///< As it was last seen.
  ObjectBox resting;  ///< Where it has been since `resting_ns`.
  std::int64_t resting_ns = 0;
  std::int64_t seen_ns = 0;
  std::int64_t number = 0;  ///< From 1, and never used again. 0 until it is confirmed.
  std::int64_t hits = 0;
  std::int64_t misses = 0;   ///< Items since its last hit, the current one included.
  std::uint64_t labels = 0;  ///< All that it has been given.
  float best_score = 0;
  bool is_standing = false;  ///< When it was last seen.
  bool is_new = true;        ///< It began with the latest item.
  bool is_newly_confirmed = false;
  std::vector<float> appearance;  ///< A moving mean of its embeddings, of length 1.
  std::size_t notes = 0;          ///< See `Tracker::notes_needed`.
};

}  // namespace penstock
