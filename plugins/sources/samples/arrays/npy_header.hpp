#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "plugins/sources/samples/arrays/stored_type.hpp"

namespace penstock {

/// What stands before the array in NumPy's `.npy`. Both functions throw `BadInput`.
struct NpyHeader {
  /// So many of a file's first bytes tell the header's length.
  static constexpr std::size_t kPrefixBytes = 12;

  static std::size_t length_in(std::string_view prefix);
  /// `head` starts the file, and may go on behind the header.
  static NpyHeader parse(std::string_view head);

  std::size_t bytes = 0;
  StoredType type;
  std::uint64_t samples = 0;  ///< In each channel. All their bytes can be counted in 63 bits.
  std::uint32_t channels = 1;
  bool is_by_channel = false;  ///< Fortran's order: one channel after another.
};

}  // namespace penstock
