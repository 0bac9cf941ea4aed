#pragma once

#include "kernels/twin.hpp"

// The threads that work on a row together: a thread block on a GPU, one thread on a CPU. Code that
// is written for a team is both twins. Whatever waits must be called by the whole team, or warp.

namespace penstock::kernels::team {

inline constexpr int kGpuThreads = 256;

#ifdef __CUDA_ARCH__

inline constexpr int kSize = kGpuThreads;
inline constexpr int kWarpSize = 32;

PENSTOCK_TWIN int rank() {
  return static_cast<int>(threadIdx.x);
}

PENSTOCK_TWIN void sync() {
  __syncthreads();
}

/// The team's one `T`, which holds whatever was there before.
template <class T>
PENSTOCK_TWIN T& shared() {
  __shared__ T value;
  return value;
}

/// Combines the values of a warp, always in the same order, and gives all of it the result.
template <class T, class Combine>
PENSTOCK_TWIN T across_warp(T value, Combine combine) {
  PENSTOCK_UNROLL
  for (int step = kWarpSize / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, step));
  }
  return value;
}

#else

inline constexpr int kSize = 1;
inline constexpr int kWarpSize = 1;

PENSTOCK_TWIN int rank() {
  return 0;
}

PENSTOCK_TWIN void sync() {}

template <class T>
PENSTOCK_TWIN T& shared() {
  static thread_local T value;
  return value;
}

template <class T, class Combine>
PENSTOCK_TWIN T across_warp(T value, Combine /*combine*/) {
  return value;
}

#endif

inline constexpr int kWarps = kSize / kWarpSize;

template <class T>
struct ByWarp {
  T values[kWarps];
};

/// As `across_warp`, for the whole team.
template <class T, class Combine>
PENSTOCK_TWIN T across(T value, Combine combine) {
  T* by_warp = shared<ByWarp<T>>().values;
  value = across_warp(value, combine);
  if (rank() % kWarpSize == 0) by_warp[rank() / kWarpSize] = value;
  sync();
  value = by_warp[0];
  for (int warp = 1; warp < kWarps; ++warp) value = combine(value, by_warp[warp]);
  sync();
  return value;
}

template <class T>
PENSTOCK_TWIN T sum(T value) {
  return across(value, [](T a, T b) { return a + b; });
}

template <class T>
PENSTOCK_TWIN T max(T value) {
  return across(value, [](T a, T b) { return a < b ? b : a; });
}

}  // namespace penstock::kernels::team
