#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "pipeline/api/setting.hpp"

namespace penstock {

/// Where a datagram's header has its counter.
struct CounterField {
  explicit CounterField(const Setting& counter)
      : offset(counter["offset"].integer()),
        bytes(std::stoul(counter["format"].text().substr(1)) / 8),
        is_little_endian(counter["format"].text().ends_with("le")),
        counts_samples(counter["counts"].text() == "samples") {}

  std::uint64_t read(const std::byte* header) const {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < bytes; ++i) {
      const std::byte digit = header[offset + (is_little_endian ? bytes - 1 - i : i)];
      value = value << 8 | std::to_integer<std::uint64_t>(digit);
    }
    return value;
  }

  std::size_t offset;
  std::size_t bytes;
  bool is_little_endian;
  bool counts_samples;
};

}  // namespace penstock
