#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/stages/track/assignment.hpp"
#include "plugins/stages/track/track_state.hpp"

namespace penstock {

/// Says which of an item's detections are which tracks. It keeps nothing but its memory from one
/// item to the next, so all the sources of a thread use the same, which stays in its cache.
class Matcher {
 public:
  /// The rounds of an item, in order. Each sees only what those before it have left.
  enum class Round : std::uint8_t {
    strong,  ///< Confirmed tracks and strong detections, by overlap and appearance.
    weak,    ///< The same with weak detections, which must overlap more.
    near,    ///< Unconfirmed tracks too, and pairs that are merely near.
    leap,    ///< A track that has been seen once, and a box that is some sizes away.
  };

  struct Pair {
    int track = 0;
    int detection = 0;
  };

  struct Shift {
    double across = 0;
    double down = 0;
  };

  /// First for each item. Marks the boxes that a detector gave again under another label.
  void begin(std::span<Detection> detections);
  /// How far the picture has moved, beyond what the tracks expect. It is 0 unless they agree on it.
  Shift find_shift(std::span<const TrackState> tracks);
  /// The pairs last until the next call.
  std::span<const Pair> match(std::span<const TrackState> tracks, Round round);

 private:
  /// The detections whose centres are within `reach` of `x`.
  std::span<const int> around(double x, double reach) const;
  double best_overlap(const ObjectBox& box) const;
  /// By how much it raises the witnesses' mean overlap, or 0 unless they agree on it.
  double gain_of(Shift shift) const;
  void find_offers(const TrackState& track, Round round);

  std::span<Detection> detections_;
  std::vector<int> by_x_;  ///< Those that are still free, from left to right.
  double widest_ = 0;
  AssignmentSolver solver_;
  std::vector<AssignmentSolver::Offer> offers_;
  std::vector<int> rows_;
  std::vector<Pair> pairs_;
  std::vector<ObjectBox> witnesses_;
  std::vector<double> unshifted_;  ///< Each one's best overlap.
};

}  // namespace penstock
