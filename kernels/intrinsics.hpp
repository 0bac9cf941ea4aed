#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "kernels/twin.hpp"

// What shared arithmetic needs of each processor. A CPU twin is one thread, so its atomic
// operations are plain ones.

namespace penstock::kernels {

#ifdef __CUDA_ARCH__
#define PENSTOCK_EITHER(on_gpu, on_cpu) on_gpu
#else
#define PENSTOCK_EITHER(on_gpu, on_cpu) on_cpu
#endif

PENSTOCK_TWIN int count_bits(std::uint32_t bits) {
  return PENSTOCK_EITHER(__popc(bits), std::popcount(bits));
}

/// `bits` is not 0.
PENSTOCK_TWIN int lowest_bit(std::uint32_t bits) {
  return PENSTOCK_EITHER(__ffs(bits) - 1, std::countr_zero(bits));
}

/// -1 if there is none.
PENSTOCK_TWIN int highest_bit(std::uint32_t bits) {
  return 31 - PENSTOCK_EITHER(__clz(bits), std::countl_zero(bits));
}

/// Returns what was there.
PENSTOCK_TWIN int atomic_add(int& to, int value) {
  return PENSTOCK_EITHER(atomicAdd(&to, value), std::exchange(to, to + value));
}

PENSTOCK_TWIN void atomic_min(int& to, int value) {
  PENSTOCK_EITHER(atomicMin(&to, value), to = std::min(to, value));
}

PENSTOCK_TWIN void atomic_max(int& to, int value) {
  PENSTOCK_EITHER(atomicMax(&to, value), to = std::max(to, value));
}

/// Stores `value` if `expected` is there, and returns what was.
PENSTOCK_TWIN int atomic_replace(int& to, int expected, int value) {
  return PENSTOCK_EITHER(atomicCAS(&to, expected, value),
                         std::exchange(to, to == expected ? value : to));
}

#undef PENSTOCK_EITHER

}  // namespace penstock::kernels
