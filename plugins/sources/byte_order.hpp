#pragma once

#include <cstdint>

// Whole numbers of up to 8 bytes, from any run of `char` or `std::byte`.

namespace penstock {

template <class Bytes>
std::uint64_t read_unsigned(const Bytes& bytes, bool is_big_endian) {
  const std::size_t size = bytes.size();
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value = value << 8 | static_cast<std::uint8_t>(bytes[is_big_endian ? i : size - 1 - i]);
  }
  return value;
}

template <class Bytes>
std::uint64_t big_endian(const Bytes& bytes) {
  return read_unsigned(bytes, true);
}

template <class Bytes>
std::uint64_t little_endian(const Bytes& bytes) {
  return read_unsigned(bytes, false);
}

}  // namespace penstock
