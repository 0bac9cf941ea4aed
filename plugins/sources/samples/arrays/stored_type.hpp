#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pipeline/api/item.hpp"

namespace penstock {

/// How a file stores one value of one channel.
struct StoredType {
  enum class Number : std::uint8_t { signed_integer, unsigned_integer, real };

  static StoredType of(SampleFormat format);

  std::size_t bytes() const { return is_complex ? 2 * part_bytes : part_bytes; }
  /// The format in which the device reads it as it is, if there is one.
  std::optional<SampleFormat> as_it_is() const;
  /// That one, or else the one that `convert` gives.
  SampleFormat format() const;
  /// Real values become `f64le`, and complex ones `cf32le`. Unsigned I and Q are centred, as those
  /// of `cu8` are.
  void convert(std::span<const std::byte> values, std::vector<std::byte>& converted) const;

  bool operator==(const StoredType&) const = default;

  Number number = Number::real;
  std::size_t part_bytes = 4;  ///< 1, 2, 4 or 8, and for reals one of the last two.
  bool is_big_endian = false;  ///< Never for parts of one byte.
  bool is_complex = false;
};

}  // namespace penstock
