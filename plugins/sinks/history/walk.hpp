#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/api/database.hpp"
#include "pipeline/api/history.hpp"

namespace penstock::history {

/// Goes through the events of some kinds in the order of time. It merges the kinds itself, since
/// SQLite would sort all their events: this costs one look in an index for each kind and one for
/// each event taken, however many are stored. With many kinds it first goes through all events, for
/// as long as that is cheaper. `database` must outlive it.
class Walk {
 public:
  using Cursor = KeepsHistory::Cursor;

  /// It keeps to the times of `filter`, and has no kinds yet.
  Walk(Database& database, const KeepsHistory::Filter& filter, const std::optional<Cursor>& after,
       bool newest_first);

  /// Call one of these two, once.
  void add_kinds(std::vector<std::int64_t> kinds);
  void add_all_kinds(bool skips_health);

  bool has_ended() const { return heads_.empty(); }
  Cursor take();

 private:
  using Place = std::pair<std::int64_t, std::int64_t>;  ///< A time, and an event's number.

  /// Finds the one head of all the kinds, or goes over to a head for each.
  void scan(Place after);
  void find_head(std::int64_t kind, Place after);

  Database& database_;
  const bool newest_first_;
  Place start_;
  const std::int64_t last_us_;
  const std::string rest_of_sql_;
  std::string sql_;
  std::vector<std::int64_t> kinds_;  ///< Sorted.
  std::size_t scans_left_ = 0;  ///< Events that `scan` may still pass over; 0 once it is not used.
  std::map<Place, std::int64_t> heads_;  ///< The next event of each kind that has one.
};

}  // namespace penstock::history
