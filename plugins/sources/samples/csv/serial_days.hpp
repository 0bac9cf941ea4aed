#pragma once

#include <optional>

#include "plugins/sources/samples/csv/layout.hpp"

namespace penstock::csv {

/// Spreadsheets count days from 1900, which look like seconds from midnight. This makes
/// `layout.time` such days where a column's name, the stated rate or the step tells that they are.
void find_serial_days(Layout& layout, const TableHead& table, std::optional<double> stated_hz);

/// Whether it lies in the years from 2000 to 2064.
inline bool may_be_serial_day(double number) {
  return number > 36'500 && number < 60'000;
}

}  // namespace penstock::csv
