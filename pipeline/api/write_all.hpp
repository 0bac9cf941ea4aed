#pragma once

#include <cstddef>
#include <string_view>

namespace penstock {

struct BytesWritten {
  std::size_t bytes = 0;
  int error = 0;  ///< The `errno` that stopped it short.
};

/// Waits for room, also on a descriptor that does not block.
BytesWritten write_all(int descriptor, std::string_view text);

}  // namespace penstock
