#include "plugins/sources/samples/csv/notation.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/words.hpp"

namespace penstock::csv {
namespace {

/// The unit that all of a column's cells have, but for prefixes. Empty if there is none.
std::string unit_of(const TableHead& table, std::size_t column) {
  std::string_view unit;
  for (const HeadRow& row : table.body()) {
    if (row.pattern != table.pattern) continue;
    const Quantity cell(row.cell(column));
    if (unit.empty()) unit = cell.unit;
    if (!number_in(cell.number) || !is_measure(unit) || !unit_ratio(cell.unit, unit)) return {};
  }
  return std::string(unit);
}

/// What the numbers of a column, or of a table, show of their marks.
struct Marks {
  void add(std::string_view number) {
    const std::size_t last = number.find_last_of(".,");
    if (last == std::string_view::npos) {
      has_whole = true;
      has_hundreds |= number.size() >= 3 && number.find_first_of("nN") == std::string_view::npos;
    } else if (may_have_thousands(number, number[last])) {
      (number[last] == ',' ? has_doubtful_comma : has_doubtful_point) = true;
    } else {
      // A mark that comes twice sets off thousands.
      const bool is_decimal = number.find(number[last]) == last;
      ((number[last] == ',') == is_decimal ? has_decimal_comma : has_decimal_point) = true;
      has_whole |= !is_decimal;
    }
  }

  bool has_decimal_point = false;
  bool has_decimal_comma = false;
  bool has_doubtful_point = false;
  bool has_doubtful_comma = false;
  bool has_whole = false;
  bool has_hundreds = false;  ///< With no mark.
};

}  // namespace

std::vector<Notation> Notation::take_from(TableHead& table) {
  const std::span body = std::span(table.rows).subspan(table.first);
  std::vector<Notation> notations(std::max(table.pattern.size(), body.front().cells.size()));
  std::vector<Marks> marks(notations.size());
  Marks all;
  for (std::size_t column = 0; column < notations.size(); ++column) {
    notations[column].unit_ = unit_of(table, column);
    const bool has_unit = !notations[column].unit_.empty();
    if (!has_unit && !table.holds_values(column)) continue;
    for (const HeadRow& row : body) {
      const std::string_view number =
          has_unit ? Quantity(row.cell(column)).number : row.cell(column);
      if (row.pattern != table.pattern || !number_in(number)) continue;
      marks[column].add(number);
      all.add(number);
    }
  }

  for (std::size_t column = 0; column < notations.size(); ++column) {
    Notation& notation = notations[column];
    const Marks& own = marks[column];
    const bool tells = own.has_decimal_point || own.has_decimal_comma;
    const Marks& known = tells ? own : all;
    // Semicolons stand between numbers with decimal commas, whatever wrote the times.
    const bool has_points = known.has_decimal_point && (tells || table.separator != ';');
    if (has_points && !known.has_decimal_comma) {
      notation.is_sure_ = own.has_whole || own.has_doubtful_comma;
      if (notation.is_sure_) notation.thousands_ = ',';
    } else if (known.has_decimal_comma && !known.has_decimal_point) {
      notation.is_sure_ = own.has_whole || own.has_doubtful_point;
      if (notation.is_sure_) notation.thousands_ = '.';
    } else if (!own.has_decimal_comma) {
      // `1,234` beside `987` may be a thousand times more than it reads.
      if (own.has_hundreds) notation.thousands_ = ',';
      notation.is_guessed_ = own.has_doubtful_comma && table.separator != ';';
    }
    if (!notation.is_sure_ && notation.unit_.empty()) continue;

    Notation reader = notation;
    const auto set_value = [&](std::string& pattern) {
      pattern.resize(std::max(pattern.size(), column + 1), '.');
      pattern[column] = 'v';
    };
    for (HeadRow& row : body) {
      if (row.pattern != table.pattern) continue;
      if (double value = 0; reader.read(row.cell(column), row.line, value)) {
        row.cells[column] = concat(std::setprecision(17), value);
      }
      set_value(row.pattern);
    }
    set_value(table.pattern);
  }
  return notations;
}

std::optional<double> Notation::read_slowly(std::string_view cell, std::size_t line) {
  std::string_view number = cell;
  std::optional<double> ratio = 1;
  if (!unit_.empty()) {
    const Quantity quantity(cell);
    if (quantity.number.empty() || quantity.unit.empty()) return number_in(cell);
    number = quantity.number;
    ratio = unit_ratio(quantity.unit, unit_);
  }
  const std::optional<double> value = number_in(number);
  if (!value || !ratio) return std::nullopt;
  const bool has_mark = std::ranges::count(number, thousands_) == 1 &&
                        number.find_first_of(".,") == number.find_last_of(".,");
  if (!has_mark) return *value * *ratio;
  const bool may_have = may_have_thousands(number, thousands_);
  if (may_have && is_sure_) {
    has_read_ = true;
    return std::round(*value * 1000) * *ratio;
  }
  if (may_have || has_read_) {
    throw BadInput(concat("has ", csv::quoted(cell), " on line ", line, ", whose ",
                          thousands_ == ',' ? "comma" : "point",
                          " may set off decimals or thousands; save it with no separator of "
                          "thousands"));
  }
  // This column has the mark for decimals, unlike the others.
  thousands_ = 0;
  return *value * *ratio;
}

}  // namespace penstock::csv
