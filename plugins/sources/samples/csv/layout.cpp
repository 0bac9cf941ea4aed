#include "plugins/sources/samples/csv/layout.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <tuple>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"
#include "plugins/sources/samples/csv/long_form.hpp"
#include "plugins/sources/samples/csv/serial_days.hpp"
#include "plugins/sources/samples/csv/words.hpp"

namespace penstock::csv {
namespace {

using Holds = TimeColumn::Holds;

/// The rows of names and units, nearest to the values first. Either may be above the other.
std::vector<HeadRow> headings_of(const TableHead& table) {
  constexpr std::size_t kMostRows = 3;
  std::vector<HeadRow> headings;
  for (std::size_t at = table.first; at-- > 0 && headings.size() < kMostRows;) {
    HeadRow row = table.rows[at];
    std::string& start = row.cells.front();
    const bool is_comment = start.find_first_of("#%") == 0;
    if (is_comment) start.erase(0, start.find_first_not_of("#% "));
    if (start.empty() && table.separator == ' ') row.cells.erase(row.cells.begin());

    std::size_t blanks = 0;
    std::size_t values = 0;
    for (std::size_t column = 0; column < table.pattern.size(); ++column) {
      if (!table.holds_values(column)) continue;
      blanks += row.cell(column).empty() ? 1 : 0;
      values += row.has_value(column) ? 1 : 0;
    }
    // A name with a space in it would move all that follow.
    const bool is_aligned =
        table.separator != ' ' || row.cells.size() == table.body().front().cells.size();
    const bool is_heading = is_aligned && row.cells.size() >= table.pattern.size() &&
                            2 * blanks <= table.pattern.size() && (values == 0 || headings.empty());
    if (is_heading && !(is_comment && !headings.empty() && table.pattern.size() == 1)) {
      headings.push_back(std::move(row));
    } else if (!is_comment && !headings.empty()) {
      break;
    }
    if (!is_heading && !is_comment && at + kMostRows <= table.first) break;
  }
  return headings;
}

bool is_units(const HeadRow& row, const TableHead& table) {
  std::size_t units = 0;
  for (std::size_t column = 0; column < table.pattern.size(); ++column) {
    units += table.holds_values(column) && Label(row.cell(column)).is_unit() ? 1 : 0;
  }
  return std::cmp_greater_equal(2 * units, std::ranges::count(table.pattern, 'v'));
}

/// How a column's numbers go on from row to row.
struct Trend {
  Trend(const TableHead& table, std::size_t column) {
    std::vector<double> steps;
    std::optional<double> last;
    for (const HeadRow& row : table.body()) {
      if (row.pattern != table.pattern) continue;
      const std::optional<double> value = number_in(row.cell(column));
      is_clock |= !value;
      if (!value || !std::isfinite(*value)) continue;
      if (last) steps.push_back(*value - *last);
      if (!last) first = *value;
      last = value;
    }
    if (steps.empty()) return;
    std::ranges::sort(steps);
    const double low = steps[steps.size() / 50];
    const double middle = steps[steps.size() / 2];
    usual_step = middle;
    mean_step = (*last - first) / static_cast<double>(steps.size());
    rises = low >= 0 && *last > first;
    counts = low >= 1 && middle == 1 && first == std::floor(first);
    is_even = steps.size() >= 3 && steps.front() > 0 && low >= 0.45 * middle &&
              steps[steps.size() * 3 / 4] <= 1.55 * middle;
  }

  double first = 0;
  double usual_step = 0;
  double mean_step = 0;
  bool is_clock = false;
  bool rises = false;
  bool counts = false;  ///< It rises by 1.
  bool is_even = false;
};

/// Times since the epoch tell their unit by their size.
std::optional<double> unit_by_size(double time) {
  for (const double unit_s : {1.0, 1e-3, 1e-6, 1e-9}) {
    if (time * unit_s > 9e8 && time * unit_s < 4e9) return unit_s;
  }
  return std::nullopt;
}

/// The column beside one of whole seconds that has the rest of its times.
std::optional<TimeColumn::Fraction> find_fraction(const Layout& layout, const TableHead& table,
                                                  std::size_t column) {
  for (const std::size_t other : {column + 1, column - 1}) {
    if (!table.holds_values(other)) continue;
    const auto unit_s = Label(layout.names[column]).unit_of_fraction(Label(layout.names[other]));
    if (!unit_s) continue;
    const TimeColumn::Fraction fraction{other, *unit_s};
    const auto fits = [&](const HeadRow& row) {
      const double seconds = number_in(row.cell(column)).value_or(0);
      return row.pattern != table.pattern ||
             (seconds == std::floor(seconds) && fraction.part_in(row.cell(other)));
    };
    if (std::ranges::all_of(table.body(), fits)) return fraction;
  }
  return std::nullopt;
}

/// For times of day in `column` that have no dates with them: the nearest column of dates before
/// it, or else the first behind it.
std::optional<std::size_t> find_dates(const Layout& layout, const TableHead& table,
                                      std::size_t column) {
  const HeadRow& row = table.body().front();
  const std::optional<ClockTime> time = time_in(row.cell(column));
  if (!time || time->has_date || time->has_days || !time->unread_date.empty()) return std::nullopt;
  std::optional<std::size_t> found;
  for (std::size_t other = 0; other < layout.names.size() && !(found && other > column); ++other) {
    const std::string_view cell = row.cell(other);
    if (date_in(cell) || (Label(layout.names[other]).name == "date" && !time_in(cell)))
      found = other;
  }
  return found;
}

bool keeps_to(const TableHead& table, const TimeColumn& time, double rate_hz) {
  // Gaps spoil the mean step, and coarse times the usual one.
  const Trend trend(table, time.column);
  return time.unit_that_fits(trend.usual_step, rate_hz) ||
         time.unit_that_fits(trend.mean_step, rate_hz);
}

/// Nothing if the column may be a channel. `labels` are its cells in the headings.
std::optional<TimeColumn> as_time(const TableHead& table, std::size_t column, const Label& name,
                                  const std::vector<Label>& labels) {
  const Trend trend(table, column);
  if (trend.is_clock) return TimeColumn{column, Holds::clock, 1};
  const auto any = [&](auto test) { return std::ranges::any_of(labels, test); };
  if (name.is_time() || (trend.rises && any(&Label::may_be_time))) {
    const auto with_unit =
        std::ranges::find_if(labels, [](const Label& label) { return label.unit_s.has_value(); });
    const std::optional<double> unit_s = table.is_lvm                ? 1
                                         : with_unit != labels.end() ? with_unit->unit_s
                                                                     : unit_by_size(trend.first);
    const bool may_be_days = !unit_s && may_be_serial_day(trend.first);
    return TimeColumn{.column = column,
                      .holds = may_be_days ? Holds::steps : Holds::time,
                      .unit_s = unit_s,
                      .is_ambiguous = name.is_ambiguous() && !unit_by_size(trend.first) &&
                                      std::ranges::count_if(labels, &Label::may_be_time) == 1};
  }
  // A table's only numbers are a channel, whatever they do.
  if (std::ranges::count(table.pattern, 'v') == 1) return std::nullopt;
  const bool is_first = column == table.pattern.find('v');
  const bool is_nameless = name.unit.empty() && (name.name.empty() || name.name == "x");
  if (trend.counts && (is_nameless ? is_first : any(&Label::may_be_index))) {
    return TimeColumn{column, Holds::index};
  }
  if (!is_first || !is_nameless || !trend.is_even) return std::nullopt;
  return TimeColumn{column, Holds::steps, unit_by_size(trend.first)};
}

std::size_t find_column(const Layout& layout, const std::vector<HeadRow>& headings,
                        const ColumnChoice& choice) {
  const std::size_t width = layout.names.size();
  if (const std::size_t* number = std::get_if<std::size_t>(&choice)) {
    if (*number <= width) return *number - 1;
    throw BadInput(concat("has no column ", *number, ", since it has only ", width));
  }
  const auto& name = std::get<std::string>(choice);
  if (const auto exact = std::ranges::find(layout.names, name); exact != layout.names.end()) {
    return exact - layout.names.begin();
  }
  // Case does not matter, nor a unit that is left out.
  const Label wanted(name);
  for (const HeadRow& row : headings) {
    for (std::size_t column = 0; column < width; ++column) {
      const Label label(row.cell(column));
      if (label.name == wanted.name && (wanted.unit.empty() || wanted.unit == label.unit)) {
        return column;
      }
    }
  }
  std::string known;
  for (std::size_t column = 0; column < std::min<std::size_t>(width, 32); ++column) {
    known.append(column > 0 ? ", " : "").append(layout.name_of(column));
  }
  throw BadInput(concat("has no column ", csv::quoted(name), "; its columns are ", known));
}

/// Refuses numbers that have two readings before any row is passed on.
void check_commas(Layout& layout, const TableHead& table, std::size_t column) {
  Notation notation = layout.notations[column];
  double value = 0;
  for (const HeadRow& row : table.body()) {
    if (row.has_value(column)) notation.read(row.cell(column), row.line, value);
  }
  if (!notation.is_guessed()) return;
  layout.warnings.push_back(
      concat("has commas in column ", layout.name_of(column),
             " that are read as decimal marks; if they set off thousands, save it without them"));
}

std::optional<std::size_t> find_patchy_column(const TableHead& table) {
  for (const HeadRow& row : table.body()) {
    for (std::size_t column = 0; !row.has_key && column < row.pattern.size(); ++column) {
      if (row.has_value(column) && !table.holds_values(column)) return column;
    }
  }
  return std::nullopt;
}

/// Warns of each column that is not read though it seems to have numbers, or the only times.
void tell_unread(Layout& layout, const TableHead& table, bool is_chosen) {
  if (const auto patchy = is_chosen ? std::nullopt : find_patchy_column(table)) {
    layout.warnings.push_back(concat("has numbers in only some rows of column ",
                                     layout.name_of(*patchy),
                                     ", which is left out; set columns to choose"));
  }
  const HeadRow& row = table.body().front();
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    const std::string& cell = row.cells[column];
    if (table.holds_values(column) || row.has_value(column) ||
        cell.find_first_of("0123456789") == std::string::npos) {
      continue;
    }
    const Label name(column < layout.names.size() ? layout.names[column] : "");
    const std::string start =
        concat("has cells such as ", csv::quoted(cell), " in column ", layout.name_of(column));
    if (name.may_be_time() || name.is_part_of_date() || date_in(cell)) {
      if (layout.time) continue;
      layout.warnings.push_back(start +
                                ", which are not read as times, so lost rows go unseen; write them "
                                "as 2026-01-31 23:59:59");
    } else if (!is_chosen && std::isalpha(static_cast<unsigned char>(cell.front())) == 0) {
      layout.warnings.push_back(start + ", which are no numbers, so it is left out");
    }
  }
}

/// The least is the best to take a table's times from.
auto rank(const TimeColumn& time) {
  const bool tells_no_rate = !time.unit_s && time.holds >= Holds::steps;
  return std::tuple(tells_no_rate, time.is_ambiguous, !time.is_ambiguous && !time.unit_s,
                    time.holds);
}

/// Sets `time`, and `channels` unless they are chosen.
void find_roles(Layout& layout, const TableHead& table, const std::vector<HeadRow>& headings,
                std::optional<double> stated_hz) {
  const bool is_chosen = !layout.channels.empty();
  // Beside a column of minutes, the seconds start again in each.
  const bool has_minutes = std::ranges::any_of(
      layout.names, [](const std::string& name) { return Label(name).name == "minute"; });
  std::vector<std::size_t> ambiguous;
  std::vector<std::size_t> fractions;
  for (std::size_t column = 0; column < table.pattern.size(); ++column) {
    const Label name(layout.names[column]);
    if (!table.holds_values(column) || (name.is_part_of_date() && !Trend(table, column).is_clock)) {
      continue;
    }
    std::vector<Label> labels;
    labels.reserve(headings.size());
    for (const HeadRow& row : headings) labels.emplace_back(row.cell(column));
    if (const std::string& unit = layout.notations[column].unit(); !unit.empty()) {
      labels.emplace_back("(" + unit + ")");
    }
    if (has_minutes && name.is_unit() && name.unit_s) continue;
    std::optional<TimeColumn> time = as_time(table, column, name, labels);
    if (const auto fraction = find_fraction(layout, table, column)) {
      time = TimeColumn{.column = column, .unit_s = 1, .fraction = fraction};
      fractions.push_back(fraction->column);
    }
    if ((!time || time->is_ambiguous) && !is_chosen) layout.channels.push_back(column);
    if (!time || (is_chosen && std::ranges::count(layout.channels, column) > 0)) continue;
    if (time->is_ambiguous) ambiguous.push_back(column);
    if (time->is_ambiguous && stated_hz && !keeps_to(table, *time, *stated_hz)) continue;
    // A fraction that stands before its seconds passes for a time until it first wraps.
    const bool completes =
        layout.time && time->fraction && time->fraction->column == layout.time->column;
    if (!layout.time || completes || rank(*time) < rank(*layout.time)) layout.time = time;
  }
  if (layout.time && layout.time->holds == Holds::clock) {
    layout.time->date_column = find_dates(layout, table, layout.time->column);
  }
  if (is_chosen) return;
  std::erase_if(layout.channels, [&](std::size_t column) {
    return (layout.time && column == layout.time->column) ||
           std::ranges::count(fractions, column) > 0;
  });
  const auto doubtful = std::ranges::find_first_of(layout.channels, ambiguous);
  if (doubtful != layout.channels.end()) {
    layout.warnings.push_back(
        concat("has a column ", layout.name_of(*doubtful),
               " that may be a time, but is read as a channel; set columns to choose"));
  }
}

}  // namespace

std::optional<double> TimeColumn::Fraction::part_in(std::string_view cell) const {
  const double part = number_in(cell).value_or(-1) * unit;
  return part >= 0 && part <= 1 ? std::optional(part) : std::nullopt;
}

std::optional<double> TimeColumn::unit_that_fits(double step, double rate_hz) const {
  for (const double usual_s : {1.0, 1e-3, 1e-6, 1e-9}) {
    const double tried_s = unit_s.value_or(usual_s);
    if (std::abs(step * tried_s * rate_hz - 1) <= 0.25) return tried_s;
  }
  return std::nullopt;
}

Layout Layout::of(std::string_view head, const std::vector<ColumnChoice>& chosen,
                  std::optional<double> given_hz) {
  TableHead table = TableHead::of(head);
  Layout layout{.separator = table.separator,
                .is_lvm = table.is_lvm,
                .first_line = table.body().front().line,
                .rate_hz = stated_rate_hz(table)};
  const std::vector<HeadRow> headings = headings_of(table);
  auto names =
      std::ranges::find_if(headings, [&](const HeadRow& row) { return !is_units(row, table); });
  if (names == headings.end()) names = headings.begin();
  if (names != headings.end()) layout.names = names->cells;
  layout.notations = Notation::take_from(table);
  layout.names.resize(std::max(layout.names.size(), table.pattern.size()));
  layout.notations.resize(layout.names.size());

  for (const ColumnChoice& choice : chosen) {
    layout.channels.push_back(find_column(layout, headings, choice));
  }
  const std::optional<double> stated_hz = layout.rate_hz ? layout.rate_hz : given_hz;
  find_roles(layout, table, headings, stated_hz);
  find_serial_days(layout, table, stated_hz);
  if (layout.channels.empty()) {
    throw BadInput("has no numbers but times and indexes; columns can choose among those");
  }
  refuse_long_form(layout, table);
  tell_unread(layout, table, !chosen.empty());
  for (const std::size_t column : layout.channels) check_commas(layout, table, column);
  // LabVIEW writes a step of 1 for values that have no timing.
  if (table.is_lvm && layout.rate_hz == 1) {
    layout.rate_hz.reset();
    if (layout.time) layout.time = {layout.time->column, Holds::steps};
  }
  return layout;
}

std::string Layout::name_of(std::size_t column) const {
  return column < names.size() && !names[column].empty() ? csv::quoted(names[column])
                                                         : std::to_string(column + 1);
}

}  // namespace penstock::csv
