#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "pipeline/api/setting.hpp"
#include "plugins/sources/byte_order.hpp"

namespace penstock {

/// Where a datagram's header has its counter.
struct CounterField {
  explicit CounterField(const Setting& counter)
      : offset(counter["offset"].integer()),
        bytes(std::stoul(counter["format"].text().substr(1)) / 8),
        is_little_endian(counter["format"].text().ends_with("le")),
        counts_samples(counter["counts"].text() == "samples") {}

  std::uint64_t read(const std::byte* header) const {
    return read_unsigned(std::span(header + offset, bytes), !is_little_endian);
  }

  std::size_t offset;
  std::size_t bytes;
  bool is_little_endian;
  bool counts_samples;
};

}  // namespace penstock
