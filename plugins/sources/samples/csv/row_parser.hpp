#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/sources/samples/csv/layout.hpp"

namespace penstock::csv {

/// Rows that have been read and not yet passed on.
struct Rows {
  std::vector<double> values;  ///< Interleaved.
  std::vector<double> times;   ///< From the table's first, in their own unit. Empty if it has none.
  std::vector<std::size_t> lines;  ///< One for each row.
};

/// Reads the chosen cells of a table's rows.
class RowParser {
 public:
  /// `layout` outlives it.
  explicit RowParser(const Layout& layout) : layout_(layout) {}

  /// Adds the row to `rows`, unless it is a heading or a comment. For a bad cell it adds nothing,
  /// and throws `BadInput`.
  void parse(std::span<const std::string_view> cells, std::size_t line, Rows& rows);

  /// Of the first row, since the epoch, if its time has a date.
  std::optional<std::int64_t> start_ns() const { return start_ns_; }

 private:
  std::optional<double> time_of(std::string_view cell);
  /// For a row with no value in `column`. Returns if the row is to be skipped, or else throws.
  void excuse(std::span<const std::string_view> cells, std::size_t line, std::size_t column);

  const Layout& layout_;
  std::optional<double> first_time_;
  double last_time_ = 0;
  double days_s_ = 0;  ///< How many have passed, for times of day with no date.
  std::optional<std::int64_t> start_ns_;
  std::optional<double> lvm_step_s_;
};

}  // namespace penstock::csv
