#pragma once

#include <cstdint>

// Each kernel has two twins with the same arguments. `name_cuda` enqueues on a stream, and neither
// allocates nor synchronises. `name_cpu` does the same work at once, on the calling thread alone.

struct CUstream_st;

#ifdef __CUDACC__
/// Marks arithmetic that both twins use.
#define PENSTOCK_TWIN __host__ __device__ __forceinline__
#else
#define PENSTOCK_TWIN [[gnu::always_inline]] inline
#endif

#ifdef __CUDA_ARCH__
/// For a loop that indexes an array which must stay in registers.
#define PENSTOCK_UNROLL _Pragma("unroll")
/// For a loop that would take too many registers if it were unrolled.
#define PENSTOCK_ROLLED _Pragma("unroll 1")
/// For a loop that waits on its loads.
#define PENSTOCK_UNROLL_SOME _Pragma("unroll 4")
/// For a short loop whose array must stay in a CPU's registers too.
#define PENSTOCK_UNROLL_ALWAYS _Pragma("unroll")
#else
#ifdef __CUDACC__
#define PENSTOCK_UNROLL_ALWAYS
#else
#define PENSTOCK_UNROLL_ALWAYS _Pragma("GCC unroll 8")
#endif
#define PENSTOCK_UNROLL
#define PENSTOCK_UNROLL_SOME
#define PENSTOCK_ROLLED
#endif

namespace penstock::kernels {

/// A job's items. A launch is replayed for many jobs, so their number is read on the device too.
template <class Entry>
struct Table {
  const Entry* entries = nullptr;
  const std::uint32_t* count = nullptr;  ///< From 0 to `max_items`.
  std::uint32_t max_items = 0;
};

PENSTOCK_TWIN constexpr int divide_up(int value, int by) {
  return (value + by - 1) / by;
}

}  // namespace penstock::kernels
