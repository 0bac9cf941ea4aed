#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "pipeline/device/thread.hpp"

namespace penstock {

inline constexpr std::size_t kAheadBytes = 2048;

/// Fetches the `bytes` that will be written a few records from now, in the `room` that is left of a
/// buffer which another thread read last.
inline void claim_ahead(std::span<const std::byte> room, std::size_t bytes) {
  if (room.size() <= kAheadBytes) return;
  claim_lines(room.data() + kAheadBytes, std::min({bytes, kAheadBytes, room.size() - kAheadBytes}));
}

}  // namespace penstock
