#include "plugins/sources/samples/csv/serial_days.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/csv/row_clock.hpp"
#include "plugins/sources/samples/csv/words.hpp"

namespace penstock::csv {
namespace {

constexpr double kDayS = 86'400;

/// Empty unless the column has nothing but finite numbers.
std::vector<double> numbers_in(const TableHead& table, std::size_t column) {
  std::vector<double> numbers;
  for (const HeadRow& row : table.body()) {
    if (row.pattern != table.pattern) continue;
    const std::optional<double> number = number_in(row.cell(column));
    if (!number || !(std::abs(*number) < 1e100)) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

bool are_days(const std::vector<double>& numbers) {
  return !numbers.empty() && may_be_serial_day(numbers.front());
}

bool are_whole(const std::vector<double>& numbers) {
  return std::ranges::all_of(numbers, [](double number) { return number == std::floor(number); });
}

/// Whether loggers have this step in days. In seconds it would give an odd rate, such as 86,400 Hz.
bool is_usual_in_days(double step) {
  constexpr std::array kPeriodsS{1,  2,  3,   4,   5,   6,   10,   15,  20,
                                 30, 60, 120, 300, 600, 900, 1800, 3600};
  const double period_s = step * kDayS;
  if (std::ranges::any_of(kPeriodsS,
                          [&](int each) { return std::abs(period_s / each - 1) < 0.015; })) {
    return true;
  }
  // Above those, the rates of converters are round in decimal or in binary.
  const double rate_hz = 1 / step;
  const auto divides = [&](double hz) {
    return std::abs(std::remainder(rate_hz, hz)) < 1e-5 * rate_hz;
  };
  // A day's seconds have the factor 27, which those rates lack.
  return rate_hz > 50'000 && (divides(2700) || !(divides(2500) || divides(3200)));
}

TimeColumn days_in(std::size_t column) {
  return {.column = column, .unit_s = kDayS, .epoch_s = -25'569 * kDayS};
}

}  // namespace

void find_serial_days(Layout& layout, const TableHead& table, std::optional<double> stated_hz) {
  if (layout.time && layout.time->unit_s) return;
  const std::vector<double> times =
      layout.time ? numbers_in(table, layout.time->column) : std::vector<double>();
  std::optional<Spacing> spacing = Spacing::of(times);
  if (const auto whole = spacing ? spacing->as_rounded(times) : std::nullopt) spacing = whole;
  const bool fits_days =
      spacing && (stated_hz ? std::abs(spacing->step * kDayS * *stated_hz - 1) <= 0.25
                            : is_usual_in_days(spacing->step));
  if (layout.time && layout.time->holds != TimeColumn::Holds::index && are_days(times)) {
    if (!fits_days) return;
    layout.time = days_in(layout.time->column);
    if (stated_hz) return;
    layout.warnings.push_back(
        concat("does not say that column ", layout.name_of(layout.time->column),
               " is a spreadsheet's days, but is read so; if it is not, set rate_hz"));
    return;
  }

  for (std::size_t column = 0; column < table.pattern.size(); ++column) {
    if (Label(layout.names[column]).name != "date" ||
        std::ranges::count(layout.channels, column) > 0)
      continue;
    const std::vector<double> dates = numbers_in(table, column);
    if (!are_days(dates)) continue;
    TimeColumn days = days_in(column);
    if (layout.time && layout.time->holds != TimeColumn::Holds::index) {
      // The time of day may stand beside its date, as a part of that day.
      const auto is_part = [](double time) { return time >= 0 && time < 1; };
      if (!fits_days || !are_whole(dates) || !std::ranges::all_of(times, is_part)) return;
      days.fraction = {.column = layout.time->column};
    } else if (are_whole(dates) && std::ranges::adjacent_find(dates) != dates.end()) {
      return;
    }
    layout.time = days;
    return;
  }
}

}  // namespace penstock::csv
