// The units are those of ISO 13818-1, section 2.5.3.

#include "plugins/sources/files/pack_watch.hpp"

namespace penstock {
namespace {

constexpr std::string_view kPack{"\0\0\1\xba", 4};
constexpr std::uint8_t kEnd = 0xb9;

}  // namespace

PackWatch::PackWatch(std::string_view start) {
  const std::size_t first = start.find(kPack);
  if (first != std::string_view::npos) next_ = static_cast<std::int64_t>(first);
}

void PackWatch::look_at(std::int64_t position, std::span<const std::byte> bytes) {
  while (next_ >= position && next_ < position + std::ssize(bytes)) {
    header_ += static_cast<char>(bytes[next_++ - position]);
    if (header_.size() < kPack.size()) continue;
    // Hikvision's, where two of its files have been joined.
    is_in_own_header_ = is_in_own_header_ || (!is_lost_ && header_ == "IMKH");
    const std::int64_t size = unit_bytes();
    if (size < 0) {
      is_lost_ = is_lost_ || header_.front() != '\0';  // Zeros may pad a pack.
      header_.erase(0, 1);
    } else if (size > 0) {
      is_broken_ = is_broken_ || (is_lost_ && !is_in_own_header_);
      is_lost_ = is_in_own_header_ = false;
      next_ += size - std::ssize(header_);
      header_.clear();
    }
  }
}

std::int64_t PackWatch::unit_bytes() const {
  const auto at = [this](std::size_t index) { return static_cast<std::uint8_t>(header_[index]); };
  if (header_.starts_with(kPack)) {
    if (header_.size() > 4 && at(4) >> 4 == 2) return 12;  // MPEG-1's.
    return header_.size() < 14 ? 0 : 14 + at(13) % 8;
  }
  // Once it is lost, only a pack is taken for more than chance.
  if (is_lost_ || !header_.starts_with(kPack.substr(0, 3)) || at(3) < kEnd) return -1;
  if (at(3) == kEnd) return 4;
  return header_.size() < 6 ? 0 : 6 + 256 * at(4) + at(5);
}

}  // namespace penstock
