#include "plugins/sinks/history/tally.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/history/schema.hpp"

namespace penstock::history {
namespace {

constexpr std::size_t kMaxRows = 500'000;
/// Later than any record, and early enough that rounding up to a span cannot overflow.
constexpr std::int64_t kLatestUs = std::int64_t{1} << 62;
constexpr std::uint32_t kNoGroup = std::numeric_limits<std::uint32_t>::max();
/// Looking up one count takes longer than reading so many rows in a run.
constexpr std::int64_t kRowsPerLookUp = 4;
constexpr std::int64_t kMostOwnEvents = 100'000;

}  // namespace

Tally::Tally(Database& database, std::span<const Member> members, std::int64_t every_s)
    : database_(database), every_s_(every_s), kinds_(std::ssize(members)), sums_(members.size()) {
  const auto [first, last] = std::ranges::minmax(members, {}, &Member::kind);
  first_kind_ = first.kind;
  groups_.resize(last.kind - first.kind + 1, kNoGroup);
  for (const auto& [kind, group] : members) groups_[kind - first_kind_] = group;
  counted_.reserve(members.size());
  if (kRowsPerLookUp * kinds_ <= database_.run("SELECT count(*) FROM kinds")) {
    few_kinds_ = " AND kind IN (";
    for (const Member& member : members) few_kinds_ += std::to_string(member.kind) + ',';
    few_kinds_.back() = ')';
  }
  // As an aggregate, `add` gets a row in half the time that stepping to it takes.
  database_.check(sqlite3_create_function(
      database_.handle(), "tally", 2, SQLITE_UTF8 | SQLITE_DIRECTONLY, this, nullptr,
      [](sqlite3_context* context, int /*count*/, sqlite3_value** values) {
        static_cast<Tally*>(sqlite3_user_data(context))
            ->add(sqlite3_value_int64(values[0]), sqlite3_value_int64(values[1]));
      },
      sqlite3_result_null));
}

Tally::~Tally() {
  sqlite3_create_function(database_.handle(), "tally", 2, SQLITE_UTF8, nullptr, nullptr, nullptr,
                          nullptr);
}

std::vector<Tally::Row> Tally::between(std::int64_t since_us, std::int64_t until_us) {
  std::span<const std::int64_t> spans = kSpans;
  while (!spans.empty() && every_s_ % spans.front() != 0) spans = spans.subspan(1);
  // Only the memory that gets used counts, and growing would copy it several times.
  rows_.reserve(std::min(kMaxRows, 32 * sums_.size()));
  add_range(since_us, std::min(until_us, kLatestUs), spans);
  end_interval();
  return std::move(rows_);
}

void Tally::add_range(std::int64_t since_us, std::int64_t until_us,
                      std::span<const std::int64_t> spans) {
  if (since_us >= until_us) return;
  if (spans.empty()) {
    if (!add_own_events(since_us, until_us, kMostOwnEvents)) add_events(since_us, until_us);
    return;
  }
  const std::int64_t span_us = spans.front() * kUsPerSecond;
  const std::int64_t first_us = (since_us + span_us - 1) / span_us * span_us;
  const std::int64_t end_us = until_us / span_us * span_us;
  if (first_us >= end_us) return add_range(since_us, until_us, spans.subspan(1));
  add_range(since_us, first_us, spans.subspan(1));
  // A kind often has no event in a minute, and then its events are fewer than the look-ups.
  const std::int64_t look_ups = kinds_ * std::min((end_us - first_us) / span_us, kMostOwnEvents);
  if (spans.size() > 1 ||
      !add_own_events(first_us, end_us, std::min(kRowsPerLookUp * look_ups, kMostOwnEvents))) {
    add_counts(first_us / kUsPerSecond, end_us / kUsPerSecond, spans.front());
  }
  add_range(end_us, until_us, spans.subspan(1));
}

/// It hops from each stored interval to the next, so empty time costs nothing.
void Tally::add_counts(std::int64_t since_s, std::int64_t until_s, std::int64_t span_s) {
  const std::string sql =
      "SELECT tally(kind, count) FROM counts WHERE span_s = ? AND start_s = ?" + few_kinds_;
  for (;; since_s += span_s) {
    since_s = database_.run(
        "SELECT coalesce(min(start_s), ?3) FROM counts WHERE span_s = ?1 AND start_s >= ?2", span_s,
        since_s, until_s);
    if (since_s >= until_s) return;
    move_to(since_s);
    database_.run(sql, span_s, since_s);
  }
}

void Tally::add_events(std::int64_t since_us, std::int64_t until_us) {
  while (true) {
    since_us = database_.run("SELECT coalesce(min(time_us), ?2) FROM events WHERE time_us >= ?1",
                             since_us, until_us);
    if (since_us >= until_us) return;
    const std::int64_t end_us = std::min(move_to(since_us / kUsPerSecond) * kUsPerSecond, until_us);
    database_.run(
        "SELECT tally(kind, 1) FROM events INDEXED BY events_by_time "
        "WHERE time_us >= ? AND time_us < ?",
        since_us, end_us);
    since_us = end_us;
  }
}

bool Tally::add_own_events(std::int64_t since_us, std::int64_t until_us, std::int64_t most) {
  if (few_kinds_.empty()) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> events;
  Rows rows = database_.rows(
      "SELECT time_us, kind FROM events INDEXED BY events_by_kind "
      "WHERE time_us >= ? AND time_us < ?" +
          few_kinds_,
      since_us, until_us);
  while (rows.next()) {
    if (std::ssize(events) == most) return false;
    events.emplace_back(rows.integer(0), rows.integer(1));
  }
  std::ranges::sort(events);
  for (const auto& [time_us, kind] : events) {
    move_to(time_us / kUsPerSecond);
    add(kind, 1);
  }
  return true;
}

std::int64_t Tally::move_to(std::int64_t second) {
  if (second >= start_s_ + every_s_) {
    end_interval();
    start_s_ = second / every_s_ * every_s_;
  }
  return start_s_ + every_s_;
}

void Tally::add(std::int64_t kind, std::int64_t count) noexcept {
  const auto place = static_cast<std::uint64_t>(kind - first_kind_);
  if (place >= groups_.size() || groups_[place] == kNoGroup || count <= 0) return;
  std::int64_t& sum = sums_[groups_[place]];
  if (sum == 0) counted_.push_back(groups_[place]);
  sum += count;
}

void Tally::end_interval() {
  const auto give = [this](std::size_t group) {
    if (sums_[group] > 0) rows_.push_back({start_s_, group, std::exchange(sums_[group], 0)});
  };
  // If many have a count, going through all is quicker than sorting those.
  if (32 * counted_.size() > sums_.size()) {
    for (std::size_t group = 0; group < sums_.size(); ++group) give(group);
  } else {
    std::ranges::sort(counted_);
    std::ranges::for_each(counted_, give);
  }
  counted_.clear();
  if (rows_.size() > kMaxRows) {
    throw std::invalid_argument(
        concat("there would be over ", kMaxRows,
               " counts; ask for less time, a longer every_s, or fewer fields in by"));
  }
}

}  // namespace penstock::history
