#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/stages/track/flight_finder.hpp"
#include "plugins/stages/track/matcher.hpp"

namespace penstock {

/// Follows one source's objects from item to item: when a track begins, is confirmed and is lost.
class Tracker {
 public:
  struct Limits {
    std::int64_t min_hits = 1;
    std::int64_t max_age_ns = 0;
    std::int64_t max_still_ns = 0;  ///< The same for what stood still when it was last seen.
  };

  explicit Tracker(const Limits& limits) : limits_(limits) {}

  /// Some time before `update`.
  void fetch() const { fetch_ahead(tracks_); }
  /// `pts_ns` never goes back. `is_stale` says that nobody has looked: the detections are those of
  /// the last item, since nothing has moved.
  void update(std::span<Detection> detections, std::int64_t pts_ns, bool is_stale);
  /// The next item does not continue the last.
  void reset();
  /// Goes on with the tracks of `old`, under its own limits.
  void take_over(Tracker& old);

  std::span<const TrackState> tracks() const { return tracks_; }
  /// Its owner may keep notes on each track, at `TrackState::notes` in a list of this length. One
  /// that `is_new` has a place that another may have had.
  std::size_t notes_needed() const { return tracks_.size() + free_notes_.size(); }

 private:
  bool is_lost(const TrackState& track) const;
  void follow(TrackState& track, const Detection& detection, Matcher::Round round) const;
  void start(Detection& detection, bool is_stale);
  void find_flights(std::span<const Detection> detections);
  void confirm_if_due(TrackState& track);
  void hit(int place, Detection& detection, bool is_stale);

  Limits limits_;
  std::vector<TrackState> tracks_;
  FlightFinder flights_;
  std::vector<std::size_t> free_notes_;
  std::int64_t last_number_ = 0;
  std::int64_t now_ns_ = 0;
  Pace pace_;
  bool is_first_item_ = true;
};

}  // namespace penstock
