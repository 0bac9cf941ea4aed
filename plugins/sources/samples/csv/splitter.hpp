#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

struct csv_parser;  // NOLINT(readability-identifier-naming): it is libcsv's.

namespace penstock::csv {

/// Cuts text into rows of cells with libcsv, piece by piece and in bounded memory. Cells lose their
/// quotes and the blanks around them. It throws `BadInput`, and what its handler throws.
class Splitter {
 public:
  /// Gets each row that has a cell, less the empty ones at its end, and the line on which it
  /// starts, from 1. The cells last for the call.
  using Handler = std::function<void(std::span<const std::string_view> cells, std::size_t line)>;

  /// With a space as `separator`, a run of spaces is one.
  Splitter(char separator, Handler handler);
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter();

  void feed(std::string_view text);
  /// For a last line that has no end.
  void finish();

 private:
  static void on_cell(void* text, std::size_t bytes, void* splitter) noexcept;
  static void on_row(int ending, void* splitter) noexcept;
  void check() const;

  Handler handler_;
  bool skips_empty_cells_;
  std::unique_ptr<csv_parser> parser_;
  std::unique_ptr<char[]> row_;  ///< The text of `cells_`.
  std::size_t row_bytes_ = 0;
  std::vector<std::string_view> cells_;
  std::size_t line_ = 1;
  bool follows_cr_ = false;
  bool has_quotes_ = false;  ///< Only then can a cell hold the end of a line.
  bool is_too_long_ = false;
  std::exception_ptr failure_;  ///< It must not pass through libcsv.
};

/// Whether a row that starts with this cell is a comment. A spreadsheet's `#N/A` is none.
bool is_comment(std::string_view first_cell);

}  // namespace penstock::csv
