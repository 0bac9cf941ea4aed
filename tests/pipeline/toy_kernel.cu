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

__global__ void toy_kernel(ToyArgs args) {
  if (blockIdx.x < *args.count) toy_run(args.entries + blockIdx.x, Spin{});
}

}  // namespace

void toy_cuda(const ToyArgs& args, CUstream_st* stream) {
  toy_kernel<<<args.max_items, 1, 0, stream>>>(args);
}

}  // namespace penstock::test
