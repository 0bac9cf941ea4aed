#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/sources/samples/csv/day_counter.hpp"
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
  explicit RowParser(const Layout& layout) : layout_(layout), notations_(layout.notations) {}

  /// Adds the row to `rows`, unless it is a heading or a comment. For a bad cell it adds nothing,
  /// and throws `BadInput`.
  void parse(std::span<const std::string_view> cells, std::size_t line, Rows& rows);

  /// If `rows` shows that the logger wrote rows twice, this drops the copies, from there and from
  /// all that it parses later. Returns whether it does.
  bool drop_copies(Rows& rows);

  /// Of the first row, since the epoch, if its time has a date.
  std::optional<std::int64_t> start_ns() const { return start_ns_; }

  /// The first line whose date does not tell for sure how many days have passed.
  std::optional<std::size_t> guessed_line() const { return guessed_line_; }

 private:
  /// May leave a part of the row behind when it throws.
  void add(std::span<const std::string_view> cells, std::size_t line, Rows& rows);
  std::optional<double> time_of(std::span<const std::string_view> cells, std::size_t line);
  /// In the time's unit; 0 if the table has no such column, and nothing for a bad cell.
  std::optional<double> fraction_of(std::span<const std::string_view> cells) const;
  /// For a row with no value in `column`. Returns if the row is to be skipped, or else throws.
  void excuse(std::span<const std::string_view> cells, std::size_t line, std::size_t column);
  /// Whether the row is the same as the last that this was asked about.
  bool is_copy(double time, std::span<const double> values);

  const Layout& layout_;
  std::vector<Notation> notations_;
  bool drops_copies_ = false;
  std::vector<double> last_values_;
  double last_time_ = 0;
  std::optional<double> first_time_;
  DayCounter days_;
  std::optional<std::size_t> guessed_line_;
  std::optional<std::int64_t> start_ns_;
  std::optional<double> lvm_step_s_;
};

}  // namespace penstock::csv
