#include "plugins/sinks/history/tally.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/history/schema.hpp"

namespace penstock::history {
namespace {

constexpr std::size_t kMaxRows = 250'000;
/// Later than any record, and early enough that rounding up to a span cannot overflow.
constexpr std::int64_t kLatestUs = std::int64_t{1} << 62;

constexpr const char* kScan =
    "SELECT start_s, kind, count FROM counts WHERE span_s = ?1 AND start_s >= ?2 AND start_s < ?3 "
    "ORDER BY start_s";
/// The same for a few of the kinds, whose list follows. It hops from each stored interval to the
/// next, and looks those up in each.
constexpr const char* kLookUp = R"(
WITH RECURSIVE starts (s) AS (
  SELECT min(start_s) FROM counts WHERE span_s = ?1 AND start_s >= ?2
  UNION ALL
  SELECT (SELECT min(start_s) FROM counts WHERE span_s = ?1 AND start_s > s) FROM starts WHERE s < ?3)
SELECT start_s, kind, count FROM counts
WHERE span_s = ?1 AND start_s IN (SELECT s FROM starts WHERE s < ?3) AND kind IN ()";

}  // namespace

std::vector<Tally::Row> Tally::between(std::int64_t since_us, std::int64_t until_us) {
  std::span<const std::int64_t> spans = kSpans;
  while (!spans.empty() && every_s_ % spans.front() != 0) spans = spans.subspan(1);
  sql_ = kScan;
  if (4 * std::ssize(groups_) <= database_.run("SELECT count(*) FROM kinds")) {
    std::string kinds;
    for (const auto& [kind, group] : groups_) kinds += std::to_string(kind) + ',';
    sql_ = concat(kLookUp, kinds, "0) ORDER BY start_s");
  }
  add_range(since_us, std::min(until_us, kLatestUs), spans);
  end_interval();
  return std::move(rows_);
}

void Tally::add_range(std::int64_t since_us, std::int64_t until_us,
                      std::span<const std::int64_t> spans) {
  if (since_us >= until_us) return;
  if (spans.empty()) {
    return add_rows(
        database_.rows("SELECT time_us / 1000000, kind, 1 FROM events INDEXED BY events_by_time "
                       "WHERE time_us >= ? AND time_us < ? ORDER BY time_us",
                       since_us, until_us));
  }
  const std::int64_t span_us = spans.front() * kUsPerSecond;
  const std::int64_t first_us = (since_us + span_us - 1) / span_us * span_us;
  const std::int64_t end_us = until_us / span_us * span_us;
  if (first_us >= end_us) return add_range(since_us, until_us, spans.subspan(1));
  add_range(since_us, first_us, spans.subspan(1));
  add_rows(database_.rows(sql_, spans.front(), first_us / kUsPerSecond, end_us / kUsPerSecond));
  add_range(end_us, until_us, spans.subspan(1));
}

void Tally::add_rows(Rows rows) {
  while (rows.next()) {
    const auto found = groups_.find(rows.integer(1));
    if (found == groups_.end()) continue;
    if (const std::int64_t second = rows.integer(0); second >= start_s_ + every_s_) {
      end_interval();
      start_s_ = second / every_s_ * every_s_;
    }
    std::int64_t& sum = sums_[found->second];
    if (sum == 0) counted_.push_back(found->second);
    sum += rows.integer(2);
  }
}

void Tally::end_interval() {
  std::ranges::sort(counted_);
  for (const std::size_t group : counted_) {
    rows_.push_back({start_s_, group, std::exchange(sums_[group], 0)});
  }
  counted_.clear();
  if (rows_.size() > kMaxRows) {
    throw std::invalid_argument(
        concat("there would be over ", kMaxRows,
               " counts; ask for less time, a longer every_s, or fewer fields in by"));
  }
}

}  // namespace penstock::history
