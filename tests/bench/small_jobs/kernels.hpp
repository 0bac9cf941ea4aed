#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;

// The kernels that Penstock and the baselines both run, and the arithmetic that checks them.

#ifdef __CUDACC__
#define PENSTOCK_BENCH_TWIN __host__ __device__
#else
#define PENSTOCK_BENCH_TWIN
#endif

namespace penstock::bench {

enum class Op : std::uint8_t { affine, blur, sobel, squash, gemm, stencil };

/// One stage's buffers for one item. Its kernels go back and forth between `spare` and `out`, and
/// end in `out`.
struct JobEntry {
  /// Its first float is the job's length: how many times each kernel does its work.
  const float* item;
  const float* in;
  float* spare;
  float* out;
};

struct KernelArgs {
  const JobEntry* entries;
  const std::uint32_t* count;
  std::uint32_t max_items;
  int side;  ///< The output is `side` × `side` floats.
  bool is_first;
  bool writes_out;
};

/// One element of a kernel's output. GEMM's input is two matrices.
PENSTOCK_BENCH_TWIN inline float element(Op op, const float* in, int side, int x, int y) {
  const auto at = [=](int dx, int dy) {
    return in[((y + dy) & (side - 1)) * side + ((x + dx) & (side - 1))];
  };
  switch (op) {
    case Op::affine:
      return at(0, 0) * 0.875F + 0.25F;
    case Op::blur:
      return (4 * at(0, 0) + 2 * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)) + at(-1, -1) +
              at(1, -1) + at(-1, 1) + at(1, 1)) /
             16;
    case Op::sobel: {
      const float gx = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
      const float gy = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
      return gx * gx + gy * gy;
    }
    case Op::squash:
      return at(0, 0) / (1 + at(0, 0));
    case Op::stencil:
      return 0.6F * at(0, 0) + 0.1F * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1));
    case Op::gemm:
      break;
  }
  float sum = 0;
  for (int k = 0; k < side; ++k) sum += in[y * side + k] * in[(side + k) * side + x];
  return sum;
}

void launch_op(Op op, const KernelArgs& args, CUstream_st* stream);

struct ProbeEntry {
  const float* first;
  std::size_t stride;
  float* three;
};

void launch_probe(const ProbeEntry* entries, const std::uint32_t* count, std::uint32_t max_items,
                  CUstream_st* stream);

}  // namespace penstock::bench
