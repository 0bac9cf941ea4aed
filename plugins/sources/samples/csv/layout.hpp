#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/sources/samples/csv/notation.hpp"
#include "plugins/sources/samples/sample_options.hpp"

namespace penstock::csv {

/// The column that tells when each row was taken.
struct TimeColumn {
  enum class Holds : std::uint8_t {
    clock,  ///< Times of day.
    time,   ///< Numbers that its heading calls a time.
    steps,  ///< Numbers that rise evenly, but may be no seconds.
    index,  ///< The row's number. It shows gaps, but no rate.
  };

  /// A column with what a time has beyond its whole seconds, or its whole days.
  struct Fraction {
    /// Nothing unless the cell is a part of one.
    std::optional<double> part_in(std::string_view cell) const;

    std::size_t column = 0;
    double unit = 1;
  };

  /// The unit in which rows that are `step` apart have about this rate: its own, if it has one.
  std::optional<double> unit_that_fits(double step, double rate_hz) const;

  std::size_t column = 0;
  Holds holds = Holds::time;
  std::optional<double> unit_s;  ///< If the file tells.
  double epoch_s = 0;            ///< The Unix time of its zero, if its numbers are dates.
  std::optional<Fraction> fraction;
  std::optional<std::size_t> date_column;  ///< For times of day whose dates stand apart.
  bool is_ambiguous = false;               ///< Its name may mean a channel too.
};

/// How to read a table, found from its first lines.
struct Layout {
  /// `head` is whole lines. With no `chosen` columns, all numeric ones but time and index are
  /// channels. Throws `BadInput`.
  static Layout of(std::string_view head, const std::vector<ColumnChoice>& chosen,
                   std::optional<double> given_hz = std::nullopt);

  /// For messages: its name in quotes, or else its number.
  std::string name_of(std::size_t column) const;

  char separator = ',';
  bool is_lvm = false;
  std::size_t first_line = 1;         ///< Of the first row of values.
  std::vector<std::string> names;     ///< One for each column. Any may be empty.
  std::vector<std::size_t> channels;  ///< Their columns, from 0. There is at least one.
  std::optional<TimeColumn> time;
  std::vector<Notation> notations;    ///< One for each column.
  std::vector<std::string> warnings;  ///< What is left out, or had to be assumed.
  std::optional<double> rate_hz;      ///< If a setting above the table states it.
};

}  // namespace penstock::csv
