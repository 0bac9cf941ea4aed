#include "plugins/sources/samples/csv/table_head.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/cells.hpp"
#include "plugins/sources/samples/csv/splitter.hpp"
#include "plugins/sources/samples/csv/words.hpp"

namespace penstock::csv {
namespace {

/// No text has it, so each line is one cell.
constexpr char kNoSeparator = '\x1f';
/// The comma comes late, since it may be the decimal mark between any of the others.
constexpr std::array kSeparators{'\t', ';', '|', ',', ' ', kNoSeparator};

bool has_unit(std::string_view cell) {
  const Quantity quantity(cell);
  return number_in(quantity.number) && is_measure(quantity.unit);
}

HeadRow row_of(std::span<const std::string_view> cells, std::size_t line, bool takes_units) {
  HeadRow row{.line = line, .cells = {cells.begin(), cells.end()}};
  if (is_comment(cells.front())) return row;
  for (const std::string_view cell : cells) {
    row.pattern += number_in(cell) || time_in(cell) || (takes_units && has_unit(cell)) ? 'v' : '.';
  }
  row.has_key = row.pattern.front() == '.' && !cells.front().empty();
  row.pattern.erase(row.pattern.find_last_of('v') + 1);
  return row;
}

/// Whether a cell is several numbers, which shows that the separator is the wrong one.
bool has_unsplit_numbers(const HeadRow& row) {
  for (std::size_t column = 0; column < row.cells.size(); ++column) {
    const std::string& cell = row.cells[column];
    if (!row.has_value(column) && cell.find_first_of(",;|\t ") != std::string::npos &&
        cell.find_first_not_of("0123456789+-.eE:,;|\t ") == std::string::npos) {
      return true;
    }
  }
  return false;
}

/// Sets `pattern` and `longest_run`, and returns the run's first row.
std::size_t find_run(TableHead& table, std::size_t from) {
  // Settings such as `Gain,10` make a run too, which may be longer than a short table.
  constexpr std::size_t kWeightWithoutKey = 16;
  const std::vector<HeadRow>& rows = table.rows;
  std::size_t best = from;
  std::size_t best_score = 0;
  std::size_t length = 0;
  for (std::size_t start = from, at = from; at < rows.size(); ++at) {
    const HeadRow& row = rows[at];
    if (is_comment(row.cells.front())) continue;
    if (length == 0 || row.pattern != rows[start].pattern || row.has_key != rows[start].has_key) {
      start = at;
      length = 0;
    }
    const std::size_t score =
        ++length * std::ranges::count(row.pattern, 'v') * (row.has_key ? 1 : kWeightWithoutKey);
    if (score <= best_score || has_unsplit_numbers(row)) continue;
    best = start;
    best_score = score;
    table.pattern = row.pattern;
    table.longest_run = length;
  }
  return best;
}

std::size_t values_in(const TableHead& table, const HeadRow& row) {
  std::size_t values = 0;
  for (std::size_t column = 0; column < table.pattern.size(); ++column) {
    values += table.holds_values(column) && row.has_value(column) ? 1 : 0;
  }
  return values;
}

/// A bad cell breaks the run. The rows before it must not pass for a header, or they would be lost
/// with no word.
std::size_t find_first(const TableHead& table, std::size_t from, std::size_t run) {
  const std::vector<HeadRow>& rows = table.rows;
  const bool has_keys = rows[run].has_key;
  std::size_t first = has_keys ? run : from;
  while (rows[first].pattern != table.pattern || rows[first].has_key != has_keys) ++first;

  const std::size_t leading = table.pattern.find('v');
  for (; first > from; --first) {
    const HeadRow& row = rows[first - 1];
    if (values_in(table, row) == 0) break;
    // `Time,1,2` is a row of names, unless the names are above it.
    const bool follows_table = first >= 2 && rows[first - 2].cells.size() >= table.pattern.size() &&
                               (rows[first - 2].has_value(leading) ||
                                (values_in(table, rows[first - 2]) == 0 && !row.cell(0).empty() &&
                                 row.cells.size() == rows[first].cells.size()));
    const bool starts_right = row.has_value(leading) && row.cells.size() >= table.pattern.size();
    const bool is_cut_short = row.has_value(leading) && first >= 2 && !row.has_key;
    if (!starts_right && !is_cut_short && !follows_table) break;
  }
  return first;
}

TableHead split(std::string_view text, char separator, bool takes_units = false) {
  TableHead table{.separator = separator, .is_lvm = text.starts_with("LabVIEW Measurement")};
  Splitter splitter(separator, [&](std::span<const std::string_view> cells, std::size_t line) {
    if (line > 1 || !text.starts_with("sep="))
      table.rows.push_back(row_of(cells, line, takes_units));
  });
  splitter.feed(text);
  splitter.finish();

  const auto names = std::ranges::find_if(
      table.rows, [&](const HeadRow& row) { return table.is_lvm && row.cell(0) == "X_Value"; });
  const std::size_t from = names == table.rows.end() ? 0 : names - table.rows.begin() + 1;
  const std::size_t run = find_run(table, from);
  if (table.longest_run > 0) table.first = find_first(table, from, run);
  return table;
}

/// Whether its commas have cut numbers such as `-0,05` in two, which whole numbers do not explain.
bool has_cut_decimals(const TableHead& table) {
  const std::size_t names = table.first > 0 ? table.above().back().cells.size() : 0;
  if (table.separator != ',' || names >= table.pattern.size()) return false;
  const auto is_padded = [](std::string_view cell) { return cell.size() > 1 && cell[0] == '0'; };
  bool has_sign = false;
  for (const HeadRow& row : table.body()) {
    if (row.pattern.empty()) continue;
    if (is_padded(row.cell(0))) return false;
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      if (row.has_value(column) && cell.find_first_of(".,") != std::string::npos) return false;
      has_sign |= cell == "-0" || (is_padded(cell) && (names > 0 || table.pattern.size() == 2));
    }
  }
  return has_sign;
}

}  // namespace

std::string_view HeadRow::cell(std::size_t column) const {
  return column < cells.size() ? cells[column] : std::string_view();
}

bool HeadRow::has_value(std::size_t column) const {
  return column < pattern.size() && pattern[column] == 'v';
}

bool TableHead::holds_values(std::size_t column) const {
  return column < pattern.size() && pattern[column] == 'v';
}

TableHead TableHead::of(std::string_view text) {
  const bool is_told =
      text.size() > 4 && text.starts_with("sep=") && std::ranges::count(kSeparators, text[4]) > 0;
  TableHead best;
  std::size_t best_rows = 0;
  for (const char separator : kSeparators) {
    if (is_told && separator != text[4]) continue;
    TableHead table = split(text, separator);
    // Settings have units too, so such cells mark the table only if there are no bare numbers.
    if (table.longest_run == 0) table = split(text, separator, true);
    const auto rows = static_cast<std::size_t>(std::ranges::count_if(
        table.body(), [&](const HeadRow& row) { return row.pattern == table.pattern; }));
    // A line that is one number reads the same with any separator, unless it is such as `1,5`.
    const bool is_split = table.pattern.size() > 1 || is_told || separator == kNoSeparator ||
                          (table.longest_run > 0 && table.body().front().cells.size() > 1);
    if (table.longest_run == 0 || !is_split || rows <= 2 * best_rows) continue;
    best = std::move(table);
    best_rows = rows;
  }
  if (best_rows == 0) throw BadInput("has no rows of numbers");
  if (!has_cut_decimals(best)) return best;
  if (TableHead column = split(text, kNoSeparator);
      best.pattern == "vv" && column.longest_run > 0) {
    return column;
  }
  throw BadInput(concat("seems to have commas both in and between its numbers, from line ",
                        best.body().front().line, "; save it with semicolons or decimal points"));
}

}  // namespace penstock::csv
