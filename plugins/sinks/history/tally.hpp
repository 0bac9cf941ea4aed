#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "pipeline/api/database.hpp"
#include "pipeline/api/history.hpp"

namespace penstock::history {

/// Adds up events by interval and group, once. It reads the longest stored counts that fit, and
/// single events for what is left at the ends, or where those are fewer. `database` must outlive
/// it.
class Tally {
 public:
  using Row = KeepsHistory::Counts::Row;

  /// Groups are numbered from 0, and kinds that are in none are not counted.
  struct Member {
    std::int64_t kind = 0;
    std::uint32_t group = 0;
  };

  /// There must be a member.
  Tally(Database& database, std::span<const Member> members, std::int64_t every_s);
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally();

  /// Throws `std::invalid_argument` if the rows would be too many.
  std::vector<Row> between(std::int64_t since_us, std::int64_t until_us);

 private:
  // These are called in the order of time.
  void add_range(std::int64_t since_us, std::int64_t until_us, std::span<const std::int64_t> spans);
  void add_counts(std::int64_t since_s, std::int64_t until_s, std::int64_t span_s);
  void add_events(std::int64_t since_us, std::int64_t until_us);
  /// The same from the index of the few kinds. If they have more than `most`, it adds none.
  bool add_own_events(std::int64_t since_us, std::int64_t until_us, std::int64_t most);

  /// Goes on to the interval that has this second, and returns its end.
  std::int64_t move_to(std::int64_t second);
  void add(std::int64_t kind, std::int64_t count) noexcept;
  void end_interval();

  Database& database_;
  const std::int64_t every_s_;
  const std::int64_t kinds_;
  std::string few_kinds_;  ///< A condition in SQL, or empty if they are too many to look up singly.
  std::int64_t first_kind_ = 0;
  std::vector<std::uint32_t> groups_;   ///< By kind, from the first on.
  std::int64_t start_s_ = 0;            ///< Of the interval that is being added up.
  std::vector<std::int64_t> sums_;      ///< Its counts, by group.
  std::vector<std::uint32_t> counted_;  ///< The groups of which it has any.
  std::vector<Row> rows_;
};

}  // namespace penstock::history
