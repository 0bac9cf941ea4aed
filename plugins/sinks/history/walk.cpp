#include "plugins/sinks/history/walk.hpp"

#include <algorithm>
#include <iterator>

namespace penstock::history {

// No event has the number 0, so that place lies just before all those of its time.
Walk::Walk(Database& database, const KeepsHistory::Filter& filter,
           const std::optional<Cursor>& after, bool newest_first)
    : database_(database),
      newest_first_(newest_first),
      start_(newest_first ? filter.until_us : filter.since_us, 0),
      last_us_(newest_first ? filter.since_us : filter.until_us - 1),
      rest_of_sql_(newest_first ? " AND (time_us, number) < (?, ?) AND time_us >= ? "
                                  "ORDER BY time_us DESC, number DESC LIMIT 1"
                                : " AND (time_us, number) > (?, ?) AND time_us <= ? "
                                  "ORDER BY time_us, number LIMIT 1"),
      sql_("SELECT time_us, number FROM events INDEXED BY events_by_kind WHERE kind = ?" +
           rest_of_sql_) {
  if (!after) return;
  const Place reached(after->time_us, after->number);
  start_ = newest_first ? std::min(start_, reached) : std::max(start_, reached);
}

void Walk::add_kind(std::int64_t kind) {
  find_head(kind, start_);
}

/// They have one head between them, and the flag is bound in place of its kind.
void Walk::add_all_kinds(bool skips_health) {
  static_assert(kHealthStage == "health");
  sql_ =
      "SELECT time_us, number FROM events INDEXED BY events_by_time "
      "WHERE (NOT ? OR (SELECT stage FROM kinds WHERE kind = events.kind) <> 'health')" +
      rest_of_sql_;
  find_head(skips_health ? 1 : 0, start_);
}

Walk::Cursor Walk::take() {
  const auto head = newest_first_ ? std::prev(heads_.end()) : heads_.begin();
  const auto [place, kind] = *head;
  heads_.erase(head);
  find_head(kind, place);
  return {place.first, place.second};
}

void Walk::find_head(std::int64_t kind, Place after) {
  Rows head = database_.rows(sql_, kind, after.first, after.second, last_us_);
  if (head.next()) heads_.emplace(Place(head.integer(0), head.integer(1)), kind);
}

}  // namespace penstock::history
