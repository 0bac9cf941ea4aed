#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plugins/sources/samples/csv/table_head.hpp"

// The words with which instruments and people label tables.

namespace penstock::csv {

/// A column's heading, such as `Time (ms)` or `time_ms`.
struct Label {
  explicit Label(std::string_view cell);

  /// Whether it can only mean a time, as `timestamp` does and `t` does not.
  bool is_time() const;
  /// Whether it means a time in a column that rises.
  bool may_be_time() const;
  /// Whether it is as likely to name something else, as `T` and `H` are.
  bool is_ambiguous() const;
  /// The unit of `other`, if this names whole seconds and that the rest of the same time, as
  /// `stamp.sec` and `stamp.nanosec` do.
  std::optional<double> unit_of_fraction(const Label& other) const;
  /// Whether it means the row's number in a column that counts.
  bool may_be_index() const;
  /// Whether it may head the names of sensors, as `channel` does.
  bool may_be_key() const;
  /// Whether it heads nothing else, as `sensor_id` does.
  bool is_key() const;
  /// Such as `hour`.
  bool is_part_of_date() const;
  /// Whether it is a unit and nothing else.
  bool is_unit() const;

  std::string
      name;  ///< In lower case, with spaces for underscores, and without what is in brackets.
  std::string unit;              ///< What is in brackets, in lower case.
  std::optional<double> unit_s;  ///< If it has or is a unit of time.
};

/// Whether it is a unit that may stand behind a number in its cell.
bool is_measure(std::string_view unit);

/// What `unit` is in `base`, if they differ in no more than a prefix, as `mV` and `V` do.
std::optional<double> unit_ratio(std::string_view unit, std::string_view base);

/// The sample rate that the settings above or beside a table state, such as `Delta_X` or
/// `Sample rate: 10 kHz`.
std::optional<double> stated_rate_hz(const TableHead& table);

}  // namespace penstock::csv
