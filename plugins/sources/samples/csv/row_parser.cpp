#include "plugins/sources/samples/csv/row_parser.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"
#include "plugins/sources/samples/csv/splitter.hpp"

namespace penstock::csv {
namespace {

std::string_view cell_at(std::span<const std::string_view> cells, std::size_t column) {
  return column < cells.size() ? cells[column] : std::string_view();
}

bool are_same(std::span<const double> one, std::span<const double> other) {
  return std::ranges::equal(std::as_bytes(one), std::as_bytes(other));
}

}  // namespace

void RowParser::parse(std::span<const std::string_view> cells, std::size_t line, Rows& rows) {
  const std::size_t before = rows.values.size();
  try {
    add(cells, line, rows);
  } catch (const BadInput&) {
    rows.values.resize(before);
    throw;
  }
}

void RowParser::add(std::span<const std::string_view> cells, std::size_t line, Rows& rows) {
  const std::string_view first = cells.front();
  // Each segment of LabVIEW's may have a header, whose settings look like rows behind a word.
  if (layout_.is_lvm && !first.empty() && !number_in(first)) {
    const auto step_s = first == "Delta_X" ? number_in(cell_at(cells, 1)) : std::nullopt;
    if (!step_s || std::exchange(lvm_step_s_, step_s).value_or(*step_s) == *step_s) return;
    throw BadInput(concat("changes its Delta_X on line ", line, "; save a file for each rate"));
  }
  if (line < layout_.first_line || is_comment(first)) return;
  if (cells.size() > layout_.names.size() && number_in(cells[layout_.names.size()]) &&
      !layout_.is_lvm) {
    throw BadInput(
        concat("has more numbers on line ", line, " than its ", layout_.names.size(), " columns"));
  }

  const std::size_t before = rows.values.size();
  const auto give_up = [&](std::size_t column) {
    rows.values.resize(before);
    excuse(cells, line, column);
  };
  for (const std::size_t column : layout_.channels) {
    double value = 0;
    if (!notations_[column].read(cell_at(cells, column), line, value)) return give_up(column);
    rows.values.push_back(value);
  }
  if (layout_.time) {
    const std::optional<double> time = time_of(cells, line);
    if (!time) {
      const auto& fraction = layout_.time->fraction;
      return give_up(fraction && !fraction_of(cells) ? fraction->column : layout_.time->column);
    }
    if (!guessed_line_ && days_.has_guessed()) guessed_line_ = line;
    if (drops_copies_ && is_copy(*time, std::span(rows.values).subspan(before))) {
      return rows.values.resize(before);
    }
    rows.times.push_back(*time);
  }
  rows.lines.push_back(line);
}

bool RowParser::drop_copies(Rows& rows) {
  const std::size_t width = layout_.channels.size();
  const auto values = [&](std::size_t row) {
    return std::span(rows.values).subspan(row * width, width);
  };
  double repeats = 0;
  double changes = 0;
  for (std::size_t row = 1; row < rows.times.size(); ++row) {
    const bool is_changed = !are_same(values(row), values(row - 1));
    const bool is_repeat = rows.times[row] == rows.times[row - 1];
    if (is_changed && is_repeat) return false;
    changes += is_changed ? 1 : 0;
    repeats += is_repeat ? 1 : 0;
  }
  // Under a coarse clock, a slow signal might by chance change only where the time does.
  const double chance = std::pow(1 - changes / static_cast<double>(rows.times.size()), repeats);
  drops_copies_ = chance < 1e-6;
  if (!drops_copies_) return false;
  Rows kept;
  for (std::size_t row = 0; row < rows.times.size(); ++row) {
    if (is_copy(rows.times[row], values(row))) continue;
    kept.values.insert(kept.values.end(), last_values_.begin(), last_values_.end());
    kept.times.push_back(rows.times[row]);
    kept.lines.push_back(rows.lines[row]);
  }
  rows = std::move(kept);
  return true;
}

bool RowParser::is_copy(double time, std::span<const double> values) {
  if (std::exchange(last_time_, time) == time && are_same(values, last_values_)) return true;
  last_values_.assign(values.begin(), values.end());
  return false;
}

std::optional<double> RowParser::fraction_of(std::span<const std::string_view> cells) const {
  const auto& fraction = layout_.time->fraction;
  return fraction ? fraction->part_in(cell_at(cells, fraction->column)) : 0;
}

std::optional<double> RowParser::time_of(std::span<const std::string_view> cells,
                                         std::size_t line) {
  const std::string_view cell = cell_at(cells, layout_.time->column);
  if (layout_.time->holds != TimeColumn::Holds::clock) {
    double time = 0;
    const bool is_number = notations_[layout_.time->column].read(cell, line, time);
    const std::optional<double> fraction = fraction_of(cells);
    if (!is_number || !fraction || !(std::abs(time) < 1e100)) return std::nullopt;
    if (!first_time_) {
      first_time_ = time;
      const double unix_s =
          (time + *fraction) * layout_.time->unit_s.value_or(0) + layout_.time->epoch_s;
      // A double holds such a time to about a microsecond.
      if (unix_s > 9e8 && unix_s < 4e9) start_ns_ = std::llround(unix_s * 1e6) * 1000;
    }
    return time - *first_time_ + *fraction;
  }
  const std::optional<ClockTime> clock = time_in(cell);
  if (!clock) return std::nullopt;
  if (!first_time_) {
    first_time_ = static_cast<double>(clock->whole_s);
    start_ns_ = clock->unix_ns();
  }
  const double time = static_cast<double>(clock->whole_s) - *first_time_ + clock->fraction_s;
  if (clock->has_date || clock->has_days) return time;
  const std::optional<std::size_t> dates = layout_.time->date_column;
  return time + days_.next(dates ? cell_at(cells, *dates) : clock->unread_date, time);
}

void RowParser::excuse(std::span<const std::string_view> cells, std::size_t line,
                       std::size_t column) {
  const std::string_view cell = cell_at(cells, column);
  // Files that were joined repeat their names.
  if (!cell.empty() && cell == layout_.names[column]) return;
  // The times show that such a row is missing. Loggers write them for another sensor's columns.
  const auto is_empty = [&](std::size_t each) { return cell_at(cells, each).empty(); };
  if (layout_.time && std::ranges::all_of(layout_.channels, is_empty) && time_of(cells, line)) {
    return;
  }
  if (cells.size() == 1 && cells.front() == "\x1a") return;  // The end of a file, to DOS.
  const bool is_time = layout_.time && std::ranges::count(layout_.channels, column) == 0;
  const char* const wanted = is_time ? "time" : "number";
  const std::string place = concat(" on line ", line, ", in column ", layout_.name_of(column));
  throw BadInput(cell.empty() ? concat("has no ", wanted, place)
                              : concat("has ", csv::quoted(cell), place, ", which is no ", wanted));
}

}  // namespace penstock::csv
