#pragma once

#include <cstdint>
#include <mutex>
#include <random>

namespace penstock {

/// Any thread. There is one device, since opening it takes 5% of a small file's whole time.
inline std::uint64_t random_number(std::uint64_t least = 0, std::uint64_t most = UINT64_MAX) {
  static std::mutex mutex;
  static std::random_device entropy;
  const std::lock_guard lock(mutex);
  return std::uniform_int_distribution(least, most)(entropy);
}

}  // namespace penstock
