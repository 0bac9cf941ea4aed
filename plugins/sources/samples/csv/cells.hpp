#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What one cell of a table may hold.

namespace penstock::csv {

/// The whole cell, with a decimal point or a decimal comma. NaN and infinity are numbers.
/// Thousands may be set off where that leaves no doubt, as in `1,234.5`.
std::optional<double> number_in(std::string_view cell);

/// The same for the cells of each row, where copying an optional costs as much as reading a number.
bool read_number(std::string_view cell, double& value);

/// Whether it reads like `1,234`, where the mark may set off thousands.
bool may_have_thousands(std::string_view cell, char mark = ',');

/// A cell such as `2.5 V`, cut in two. Either part may be empty, or no number and no unit.
struct Quantity {
  explicit Quantity(std::string_view cell);

  std::string_view number;
  std::string_view unit;
};

struct ClockTime {
  /// Nothing without a date, or with one that a record's `time` cannot hold.
  std::optional<std::int64_t> unix_ns() const;

  std::int64_t whole_s = 0;  ///< Since the epoch if it has a date, or else since midnight.
  double fraction_s = 0;
  bool has_date = false;
  bool has_days = false;         ///< It is a duration, such as `2 days 01:30:00`.
  std::string_view unread_date;  ///< The part of the cell that is a date which does not count.
};

/// A time of day, perhaps behind a date. One with no zone is taken as UTC. A date counts only if it
/// starts with its year or names its month, since 01/02 may be in January or in February.
std::optional<ClockTime> time_in(std::string_view cell);

/// The three numbers of a cell that is a date and nothing else, in the order that they have there.
/// With a month's name they are year, month and day.
std::optional<std::array<int, 3>> date_in(std::string_view cell);

/// For a message: valid UTF-8 on one line, cut short and in quotes.
std::string quoted(std::string_view cell);

}  // namespace penstock::csv
