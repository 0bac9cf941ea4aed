#include "plugins/sources/samples/csv/layout.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"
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
    rises = low >= 0 && *last > first;
    counts = low >= 1 && middle == 1 && first == std::floor(first);
    is_even = steps.size() >= 3 && steps.front() > 0 && low >= 0.45 * middle &&
              steps[steps.size() * 3 / 4] <= 1.55 * middle;
  }

  double first = 0;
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
    // Spreadsheets count days from 1900, which look like seconds from midnight.
    const bool may_be_days = !unit_s && trend.first > 36'500 && trend.first < 60'000;
    return TimeColumn{column, may_be_days ? Holds::steps : Holds::time, unit_s};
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

/// `1,234` beside `987` may be a thousand times more than it reads.
void check_commas(const TableHead& table, std::size_t column) {
  const HeadRow* doubtful = nullptr;
  bool has_plain = false;
  for (const HeadRow& row : table.body()) {
    if (!row.has_value(column)) continue;
    const std::string_view cell = row.cell(column);
    if (cell.find(',') == std::string_view::npos) {
      has_plain |= cell.size() >= 3 && cell.find_first_of("nN") == std::string_view::npos;
    } else if (!may_have_thousands(cell)) {
      return;
    } else if (!doubtful) {
      doubtful = &row;
    }
  }
  if (!doubtful || !has_plain) return;
  throw BadInput(concat("has ", csv::quoted(doubtful->cell(column)), " on line ", doubtful->line,
                        ", whose comma may set off decimals or thousands; save it with no "
                        "separator of thousands"));
}

std::optional<std::size_t> find_patchy_column(const TableHead& table) {
  for (const HeadRow& row : table.body()) {
    for (std::size_t column = 0; !row.has_key && column < row.pattern.size(); ++column) {
      if (row.has_value(column) && !table.holds_values(column)) return column;
    }
  }
  return std::nullopt;
}

/// Sets `time`, and `channels` unless they are chosen.
void find_roles(Layout& layout, const TableHead& table, const std::vector<HeadRow>& headings) {
  const bool is_chosen = !layout.channels.empty();
  // Beside a column of minutes, the seconds start again in each.
  const bool has_minutes = std::ranges::any_of(
      layout.names, [](const std::string& name) { return Label(name).name == "minute"; });
  const auto rank = [](const TimeColumn& time) { return std::pair(!time.unit_s, time.holds); };
  for (std::size_t column = 0; column < table.pattern.size(); ++column) {
    const Label name(layout.names[column]);
    if (!table.holds_values(column) || (name.is_part_of_date() && !Trend(table, column).is_clock)) {
      continue;
    }
    std::vector<Label> labels;
    labels.reserve(headings.size());
    for (const HeadRow& row : headings) labels.emplace_back(row.cell(column));
    if (has_minutes && name.is_unit() && name.unit_s) continue;
    const std::optional<TimeColumn> time = as_time(table, column, name, labels);
    if (!time && !is_chosen) layout.channels.push_back(column);
    if (!time || (is_chosen && std::ranges::count(layout.channels, column) > 0)) continue;
    if (!layout.time || rank(*time) < rank(*layout.time)) layout.time = time;
  }
}

}  // namespace

Layout Layout::of(std::string_view head, const std::vector<ColumnChoice>& chosen) {
  const TableHead table = TableHead::of(head);
  Layout layout{.separator = table.separator,
                .is_lvm = table.is_lvm,
                .first_line = table.body().front().line,
                .rate_hz = stated_rate_hz(table)};
  const std::vector<HeadRow> headings = headings_of(table);
  auto names =
      std::ranges::find_if(headings, [&](const HeadRow& row) { return !is_units(row, table); });
  if (names == headings.end()) names = headings.begin();
  if (names != headings.end()) layout.names = names->cells;
  layout.names.resize(std::max(layout.names.size(), table.pattern.size()));

  for (const ColumnChoice& choice : chosen) {
    layout.channels.push_back(find_column(layout, headings, choice));
  }
  find_roles(layout, table, headings);
  if (layout.channels.empty()) {
    throw BadInput("has no numbers but times and indexes; columns can choose among those");
  }
  if (chosen.empty()) layout.patchy_column = find_patchy_column(table);
  for (const std::size_t column : layout.channels) check_commas(table, column);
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
