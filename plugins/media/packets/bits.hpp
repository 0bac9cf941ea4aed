#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace penstock::media {

/// Reads the fields of a header, most significant bit first.
/// Past the end it gives zeros, and is no longer `good`.
class Bits {
 public:
  explicit Bits(std::string_view bytes) : bytes_(bytes) {}

  bool good() const { return at_ <= 8 * bytes_.size(); }
  void skip(std::uint64_t bits) { at_ += bits; }

  bool flag() {
    const std::uint64_t at = at_++;
    return good() && (static_cast<std::uint8_t>(bytes_[at / 8]) >> (7 - at % 8) & 1) != 0;
  }

  std::uint32_t number(int bits) {
    std::uint32_t value = 0;
    while (bits-- > 0) value = 2 * value + (flag() ? 1 : 0);
    return value;
  }

  /// An Exp-Golomb code.
  std::uint32_t code() {
    int zeros = 0;
    while (zeros < 31 && !flag()) ++zeros;
    return (1U << zeros) - 1 + number(zeros);
  }

  void skip_codes(std::uint64_t count) {
    for (; count > 0 && good(); --count) code();
  }

  /// At the start of a byte.
  std::string_view take_bytes(std::size_t count) {
    const std::string_view rest = bytes_.substr(std::min<std::uint64_t>(at_ / 8, bytes_.size()));
    skip(8 * count);
    return rest.substr(0, count);
  }

 private:
  std::string_view bytes_;
  std::uint64_t at_ = 0;
};

}  // namespace penstock::media
