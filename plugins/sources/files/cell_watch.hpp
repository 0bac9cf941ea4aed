#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace penstock {

/// A transport stream is a row of cells of one size, each with the same mark. libavformat passes
/// over whatever lacks that without a word, so this looks at the bytes on their way to it.
class CellWatch {
 public:
  /// So many of a file's first bytes show its cells.
  static constexpr std::size_t kStartBytes = 2048;

  explicit CellWatch(std::string_view start);

  /// Bytes that it has seen already, or that lie beyond some that it has not, are passed over.
  void look_at(std::int64_t position, std::span<const std::byte> bytes);

  bool is_broken() const { return is_broken_; }
  bool ends_within_cell(std::int64_t length) const;

 private:
  std::int64_t size_ = 0;
  std::int64_t next_ = 0;                ///< Where the next mark must be.
  std::optional<std::int64_t> lost_at_;  ///< Where one first was not.
  bool is_broken_ = false;
};

}  // namespace penstock
