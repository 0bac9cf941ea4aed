#include "plugins/sources/samples/csv/splitter.hpp"

#include <csv.h>

#include <algorithm>
#include <cstring>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock::csv {
namespace {

constexpr std::size_t kMaxRowBytes = 1 << 20;

}  // namespace

Splitter::Splitter(char separator, Handler handler)
    : handler_(std::move(handler)),
      skips_empty_cells_(separator == ' '),
      parser_(std::make_unique<csv_parser>()),
      row_(std::make_unique_for_overwrite<char[]>(kMaxRowBytes)) {
  csv_init(parser_.get(), CSV_REPALL_NL);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
  csv_set_blk_size(parser_.get(), 4096);
}

Splitter::~Splitter() {
  csv_free(parser_.get());
}

void Splitter::feed(std::string_view text) {
  has_quotes_ = has_quotes_ || text.find('"') != std::string_view::npos;
  if (csv_parse(parser_.get(), text.data(), text.size(), on_cell, on_row, this) != text.size()) {
    throw std::bad_alloc();
  }
  is_too_long_ |= csv_get_buffer_size(parser_.get()) > kMaxRowBytes;
  check();
}

void Splitter::finish() {
  csv_fini(parser_.get(), on_cell, on_row, this);
  check();
}

void Splitter::check() const {
  if (failure_) std::rethrow_exception(failure_);
  if (!is_too_long_) return;
  throw BadInput(concat("has a row of over 1 MiB on line ", line_,
                        "; each channel must be a column, and each quote must be closed"));
}

void Splitter::on_cell(void* text, std::size_t bytes, void* splitter) noexcept {
  Splitter& self = *static_cast<Splitter*>(splitter);
  if (self.failure_ || (bytes == 0 && self.skips_empty_cells_)) return;
  self.is_too_long_ |= self.row_bytes_ + bytes >= kMaxRowBytes;
  if (self.is_too_long_) return;
  char* const kept = &self.row_[self.row_bytes_];
  if (bytes > 0) std::memcpy(kept, text, bytes);
  self.row_bytes_ += bytes + 1;  // So that empty cells count towards the limit too.
  self.cells_.emplace_back(kept, bytes);
}

void Splitter::on_row(int ending, void* splitter) noexcept {
  Splitter& self = *static_cast<Splitter*>(splitter);
  if (self.failure_ || self.is_too_long_) return;
  std::vector<std::string_view>& cells = self.cells_;
  const bool ends_crlf = self.follows_cr_ && ending == '\n' && cells.empty();
  std::size_t lines = ends_crlf ? 0 : 1;
  if (self.has_quotes_) {
    for (std::string_view& cell : cells) {
      lines += std::ranges::count(cell, '\n');
      while (cell.starts_with(' ')) cell.remove_prefix(1);
      while (cell.ends_with(' ')) cell.remove_suffix(1);
    }
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  try {
    if (!cells.empty()) self.handler_(cells, self.line_);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
  self.line_ += lines;
  self.follows_cr_ = ending == '\r';
  self.row_bytes_ = 0;
  cells.clear();
}

bool is_comment(std::string_view first_cell) {
  if (first_cell.starts_with('%') || first_cell.starts_with("//")) return true;
  if (!first_cell.starts_with('#')) return false;
  const bool is_one_word = first_cell.find(' ') == std::string_view::npos;
  return !is_one_word ||
         !(first_cell == "#N/A" || first_cell.ends_with('!') || first_cell.ends_with('?'));
}

}  // namespace penstock::csv
