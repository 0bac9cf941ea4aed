#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugins/sources/samples/csv/cells.hpp"
#include "plugins/sources/samples/csv/table_head.hpp"

namespace penstock::csv {

/// How one column writes its numbers, where a cell cannot tell: whether `1,481` has thousands, and
/// which unit stands behind each. It learns from the cells that it reads, so each pass has a copy.
class Notation {
 public:
  /// One for each column up to the last with values. It rewrites the table's cells as plain
  /// numbers.
  static std::vector<Notation> take_from(TableHead& table);

  /// Returns whether the cell is a number. Throws `BadInput` if it may be two different ones.
  bool read(std::string_view cell, std::size_t line, double& value) {
    const bool is_plain = unit_.empty() && (cell.size() < 5 || cell[cell.size() - 4] != thousands_);
    if (is_plain) return read_number(cell, value);
    const std::optional<double> found = read_slowly(cell, line);
    value = found.value_or(0);
    return found.has_value();
  }

  const std::string& unit() const { return unit_; }
  /// Whether all its commas may set off thousands, and nothing in the table tells that they do not.
  bool is_guessed() const { return is_guessed_; }

 private:
  std::optional<double> read_slowly(std::string_view cell, std::size_t line);

  std::string unit_;
  char thousands_ = 0;     ///< The mark that may set them off.
  bool is_sure_ = false;   ///< The table has the other mark for decimals.
  bool has_read_ = false;  ///< A cell with thousands.
  bool is_guessed_ = false;
};

}  // namespace penstock::csv
