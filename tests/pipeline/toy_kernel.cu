#include "tests/pipeline/toy_kernel.hpp"

namespace penstock::test {
namespace {

struct Spin {
  __device__ static std::int64_t now_ns() {
    std::int64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    return now;
  }

  __device__ void operator()(const ToyEntry& entry) const {
    if (entry.faults) __trap();
    const std::int64_t until_ns = now_ns() + entry.delay_ns;
    while (now_ns() < until_ns) {
    }
  }
};

constexpr unsigned kWarp = 32;

/// A warp shares it, or the largest items would take minutes under compute-sanitizer. Every thread
/// gets the sum, and so writes the same result.
struct Sum {
  __device__ std::uint32_t operator()(const ToyEntry& entry) const {
    std::uint32_t sum = 0;
    for (std::uint32_t word = threadIdx.x; word < entry.words; word += kWarp)
      sum += entry.input[word];
    __syncwarp();  // All have read the state before any writes it.
    for (unsigned step = 1; step < kWarp; step *= 2) sum += __shfl_xor_sync(~0U, sum, step);
    return sum;
  }
};

__global__ void toy_kernel(ToyArgs args) {
  if (blockIdx.x < *args.count) toy_run(args.entries + blockIdx.x, Spin{}, Sum{});
}

}  // namespace

void toy_cuda(const ToyArgs& args, CUstream_st* stream) {
  toy_kernel<<<args.max_items, kWarp, 0, stream>>>(args);
}

}  // namespace penstock::test
