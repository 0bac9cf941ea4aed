#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::csv {

struct HeadRow {
  /// Empty past the last.
  std::string_view cell(std::size_t column) const;
  bool has_value(std::size_t column) const;

  std::size_t line = 0;
  std::vector<std::string> cells;
  /// For each cell up to its last value, `v` for a number or a time, and `.` for anything else. It
  /// is empty for a comment.
  std::string pattern;
  bool has_key = false;  ///< It starts with a word, as a setting above the table does.
};

/// The first rows of a file, cut by the separator that makes the best table of them.
///
/// The table is told from what stands above it by its *pattern*: the columns that hold values in
/// the longest run of rows that are alike.
struct TableHead {
  /// Throws `BadInput`.
  static TableHead of(std::string_view text);

  /// Titles, settings, names and units.
  std::span<const HeadRow> above() const { return std::span(rows).first(first); }
  /// The rows from the first of values on. Some may be comments, or bad.
  std::span<const HeadRow> body() const { return std::span(rows).subspan(first); }
  bool holds_values(std::size_t column) const;

  char separator = ',';
  bool is_lvm = false;        ///< LabVIEW's, in which more headers may stand among the rows.
  std::vector<HeadRow> rows;  ///< Those that are not empty.
  std::string pattern;
  std::size_t first = 0;
  std::size_t longest_run = 0;
};

}  // namespace penstock::csv
