#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "pipeline/api/history.hpp"
#include "pipeline/api/database.hpp"

namespace penstock::history {

/// Adds up events by interval and group, once. It reads the longest stored counts that fit, and
/// single events only for what is left at the ends. Its arguments must outlive it.
class Tally {
 public:
  using Row = KeepsHistory::Counts::Row;
  /// By kind. Groups are numbered from 0, and kinds that are in none are not counted.
  using Groups = std::unordered_map<std::int64_t, std::size_t>;

  Tally(Database& database, const Groups& groups, std::int64_t every_s)
      : database_(database), groups_(groups), every_s_(every_s), sums_(groups.size()) {}

  /// Throws `std::invalid_argument` if the rows would be too many.
  std::vector<Row> between(std::int64_t since_us, std::int64_t until_us);

 private:
  void add_range(std::int64_t since_us, std::int64_t until_us, std::span<const std::int64_t> spans);
  /// Rows of a second, a kind and a count, in the order of time.
  void add_rows(Rows rows);
  void end_interval();

  Database& database_;
  const Groups& groups_;
  const std::int64_t every_s_;
  std::string sql_;                   ///< Reads stored counts, given their span and two times.
  std::int64_t start_s_ = 0;          ///< Of the interval that is being added up.
  std::vector<std::int64_t> sums_;    ///< Its counts, by group.
  std::vector<std::size_t> counted_;  ///< The groups of which it has any.
  std::vector<Row> rows_;
};

}  // namespace penstock::history
