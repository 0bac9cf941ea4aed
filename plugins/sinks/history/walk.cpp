#include "plugins/sinks/history/walk.hpp"

#include <algorithm>
#include <iterator>

namespace penstock::history {
namespace {

/// So many events can be passed over in the time of one look in an index.
constexpr std::size_t kScansPerKind = 8;

}  // namespace

// No event has the number 0, so that place lies just before all those of its time.
Walk::Walk(Database& database, const KeepsHistory::Filter& filter,
           const std::optional<Cursor>& after, bool newest_first)
    : database_(database),
      newest_first_(newest_first),
      start_(newest_first ? filter.until_us : filter.since_us, 0),
      last_us_(newest_first ? filter.since_us : filter.until_us - 1),
      rest_of_sql_(newest_first ? " AND (time_us, number) < (?, ?) AND time_us >= ? "
                                  "ORDER BY time_us DESC, number DESC"
                                : " AND (time_us, number) > (?, ?) AND time_us <= ? "
                                  "ORDER BY time_us, number"),
      sql_("SELECT time_us, number FROM events INDEXED BY events_by_kind WHERE kind = ?" +
           rest_of_sql_) {
  if (!after) return;
  const Place reached(after->time_us, after->number);
  start_ = newest_first ? std::min(start_, reached) : std::max(start_, reached);
}

void Walk::add_kinds(std::vector<std::int64_t> kinds) {
  kinds_ = std::move(kinds);
  std::ranges::sort(kinds_);
  scans_left_ = kScansPerKind * kinds_.size();
  scan(start_);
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
  scans_left_ > 0 ? scan(place) : find_head(kind, place);
  return {place.first, place.second};
}

void Walk::scan(Place after) {
  Rows event = database_.rows(
      "SELECT time_us, number, kind FROM events INDEXED BY events_by_time WHERE 1" + rest_of_sql_,
      after.first, after.second, last_us_);
  for (; scans_left_ > 0; --scans_left_) {
    if (!event.next()) return;
    after = {event.integer(0), event.integer(1)};
    if (std::ranges::binary_search(kinds_, event.integer(2))) {
      heads_.emplace(after, event.integer(2));
      return;
    }
  }
  for (const std::int64_t kind : kinds_) find_head(kind, after);
}

void Walk::find_head(std::int64_t kind, Place after) {
  Rows head = database_.rows(sql_, kind, after.first, after.second, last_us_);
  if (head.next()) heads_.emplace(Place(head.integer(0), head.integer(1)), kind);
}

}  // namespace penstock::history
