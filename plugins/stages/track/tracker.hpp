#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plugins/stages/track/assignment.hpp"
#include "plugins/stages/track/box_filter.hpp"

namespace penstock {

/// Follows one source's objects from item to item.
class Tracker {
 public:
  struct Detection {
    ObjectBox box;
    std::size_t label = 0;  ///< Its hash.
    bool is_strong = true;  ///< A weak one may continue a track, but starts none.

    // Set by `update`.
    bool is_taken = false;
    std::optional<ObjectBox> estimate;  ///< The track's own box, if `box` strays from that.
    std::int64_t track = 0;  ///< From 1, and never used again. 0 unless its track is confirmed.
  };

  Tracker(std::int64_t min_hits, std::int64_t max_age_ns)
      : min_hits_(min_hits), max_age_ns_(max_age_ns) {}

  /// `pts_ns` never goes back. `is_still` says that nothing has moved since the last item.
  void update(std::span<Detection> detections, std::int64_t pts_ns, bool is_still);
  /// The next item does not continue the last.
  void reset();

 private:
  struct Track {
    BoxFilter filter;
    std::size_t label = 0;
    std::int64_t seen_ns = 0;
    std::int64_t number = 0;  ///< 0 until it is confirmed.
    std::int64_t hits = 0;
    std::int64_t misses = 0;  ///< Items since its last hit, the current one included.
  };

  /// Who may be paired in one round of matching.
  struct Round {
    bool takes_strong = true;
    double min_overlap = 0;
    bool is_last = false;  ///< Open to unconfirmed tracks, and to pairs that are merely near.
  };

  void match(std::span<Detection> detections, const Round& round);
  void find_offers(const Track& track, std::span<const Detection> detections, const Round& round,
                   double widest);
  void hit(Track& track, Detection& detection);

  std::int64_t min_hits_;
  std::int64_t max_age_ns_;

  std::vector<Track> tracks_;
  std::int64_t last_number_ = 0;
  std::int64_t now_ns_ = 0;
  bool is_first_item_ = true;

  // Of one round, and kept for their memory.
  Assignment assignment_;
  std::vector<Track*> rows_;
  std::vector<int> columns_;  ///< Indexes of detections, from left to right.
  std::vector<Assignment::Offer> offers_;
};

}  // namespace penstock
