#include "plugins/sources/files/cell_watch.hpp"

#include <algorithm>

namespace penstock {
namespace {

constexpr char kMark = 0x47;
/// Blu-ray and AVCHD put 4 bytes of time before each cell.
constexpr std::int64_t kTimedSize = 192;

}  // namespace

CellWatch::CellWatch(std::string_view start) {
  const std::int64_t length = std::ssize(start);
  for (const std::int64_t size : {std::int64_t{188}, kTimedSize, std::int64_t{204}}) {
    // The last place that fits, since a time may look like a mark for a while.
    for (std::int64_t first = size - 1; first >= 0 && size_ == 0; --first) {
      std::int64_t at = first;
      while (at < length && start[at] == kMark) at += size;
      if (at < length || at < first + 3 * size) continue;
      size_ = size;
      next_ = first;
    }
  }
  // The damage may begin that early.
  for (const std::int64_t size : {std::int64_t{188}, kTimedSize}) {
    const std::int64_t first = size == kTimedSize ? 4 : 0;
    if (size_ > 0 || length <= first + size) break;
    if (start[first] == kMark && start[first + size] == kMark) {
      size_ = size;
      next_ = first;
    }
  }
}

void CellWatch::look_at(std::int64_t position, std::span<const std::byte> bytes) {
  for (; size_ > 0 && next_ >= position && next_ < position + std::ssize(bytes); next_ += size_) {
    if (!lost_at_ && bytes[next_ - position] != std::byte{kMark}) lost_at_ = next_;
  }
  // Zeros or a few words may follow the last cell, as in a file whose room was taken in advance.
  const std::int64_t end = position + std::ssize(bytes);
  if (!lost_at_ || is_broken_ || end <= *lost_at_ + size_) return;
  const auto rest = bytes.subspan(std::max(*lost_at_ + size_, position) - position);
  is_broken_ = std::ranges::any_of(rest, [](std::byte each) { return each != std::byte{0}; });
}

bool CellWatch::ends_within_cell(std::int64_t length) const {
  return size_ > 0 && !lost_at_ && (next_ - (size_ == kTimedSize ? 4 : 0) - length) % size_ != 0;
}

}  // namespace penstock
