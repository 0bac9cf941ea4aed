#include "tests/bench/small_jobs/kernels.hpp"

namespace penstock::bench {
namespace {

constexpr int kThreads = 256;

template <Op kOp, int kPerThread>
__global__ void __launch_bounds__(kThreads) apply(KernelArgs args) {
  if (blockIdx.y >= *args.count) return;
  const JobEntry entry = args.entries[blockIdx.y];
  const float* in = args.is_first ? entry.in : args.writes_out ? entry.spare : entry.out;
  float* out = args.writes_out ? entry.out : entry.spare;
  const int shift = __ffs(args.side) - 1;
  const int length = static_cast<int>(entry.item[0]);
  for (int pass = 0; pass < length; ++pass) {
    float values[kPerThread];
    const int first = blockIdx.x * kThreads * kPerThread + threadIdx.x;
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int index = first + k * kThreads;
      values[k] = element(kOp, in, args.side, index & (args.side - 1), index >> shift);
    }
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) out[first + k * kThreads] = values[k];
    __threadfence_block();  // Or the compiler would do the work once.
  }
}

template <Op kOp, int kPerThread = 4>
void launch(const KernelArgs& args, cudaStream_t stream) {
  const dim3 grid(args.side * args.side / (kThreads * kPerThread), args.max_items);
  apply<kOp, kPerThread><<<grid, kThreads, 0, stream>>>(args);
}

__global__ void probe(const ProbeEntry* entries, const std::uint32_t* count) {
  if (blockIdx.x >= *count) return;
  const ProbeEntry entry = entries[blockIdx.x];
  entry.three[threadIdx.x] = entry.first[threadIdx.x * entry.stride];
}

}  // namespace

void launch_op(Op op, const KernelArgs& args, CUstream_st* stream) {
  switch (op) {
    case Op::affine:
      return launch<Op::affine>(args, stream);
    case Op::blur:
      return launch<Op::blur>(args, stream);
    case Op::sobel:
      return launch<Op::sobel>(args, stream);
    case Op::squash:
      return launch<Op::squash>(args, stream);
    case Op::gemm:
      return launch<Op::gemm, 1>(args, stream);
    case Op::stencil:
      return launch<Op::stencil>(args, stream);
  }
}

void launch_probe(const ProbeEntry* entries, const std::uint32_t* count, std::uint32_t max_items,
                  CUstream_st* stream) {
  probe<<<max_items, 3, 0, stream>>>(entries, count);
}

}  // namespace penstock::bench
