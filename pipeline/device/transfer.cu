#include <algorithm>

#include "pipeline/device/transfer_cuda.hpp"

namespace penstock {
namespace {

constexpr unsigned kThreads = 256;
// A read across the link takes over a microsecond, so each thread has several under way at once.
constexpr unsigned kWordsInFlight = 4;
constexpr std::size_t kBlockBytes = kThreads * kWordsInFlight * sizeof(uint4);
constexpr std::size_t kMaxWriteBlocks = 64;

static_assert(sizeof(uint4) == kTransferAlign);
static_assert(offsetof(Completion, begin_ns) == 0 && offsetof(Completion, end_ns) == 8);

unsigned blocks_for(std::size_t bytes) {
  return static_cast<unsigned>(std::max<std::size_t>(1, (bytes + kBlockBytes - 1) / kBlockBytes));
}

__device__ std::int64_t device_ns() {
  std::int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/// This block does share `part` of `parts`.
__device__ void copy_part(const Copy& piece, unsigned part, unsigned parts) {
  const auto* from = reinterpret_cast<const uint4*>(piece.from);
  auto* to = reinterpret_cast<uint4*>(piece.to);
  const std::size_t words = (piece.bytes + sizeof(uint4) - 1) / sizeof(uint4);
  constexpr std::size_t kStep = kThreads * kWordsInFlight;
  for (std::size_t first = part * kStep + threadIdx.x; first < words; first += parts * kStep) {
    uint4 held[kWordsInFlight];
#pragma unroll
    for (unsigned k = 0; k < kWordsInFlight; ++k) {
      if (first + k * kThreads < words) held[k] = from[first + k * kThreads];
    }
#pragma unroll
    for (unsigned k = 0; k < kWordsInFlight; ++k) {
      if (first + k * kThreads < words) to[first + k * kThreads] = held[k];
    }
  }
}

/// Each item's blocks, then the table's blocks.
__global__ void __launch_bounds__(kThreads) gather_kernel(Gather gather) {
  if (gather.timed && blockIdx.x == 0 && threadIdx.x == kThreads - 1) {
    gather.timed->begin_ns = device_ns();
  }
  const unsigned parts = gather.blocks_per_item;
  if (const unsigned before = gather.max_items * parts; blockIdx.x >= before) {
    copy_part(gather.table, blockIdx.x - before, gridDim.x - before);
    return;
  }
  // One request across the link for the whole block.
  __shared__ uint4 item[sizeof(Copy) / sizeof(uint4)];
  if (threadIdx.x < sizeof(Copy) / sizeof(uint4)) {
    const Copy* own = gather.items + blockIdx.x / parts;
    item[threadIdx.x] = reinterpret_cast<const uint4*>(own)[threadIdx.x];
  }
  __syncthreads();
  Copy piece;
  memcpy(&piece, item, sizeof piece);
  copy_part(piece, blockIdx.x % parts, parts);
}

__global__ void __launch_bounds__(kThreads) write_back_kernel(WriteBack back) {
  const std::uint32_t ticket = *back.ticket;
  const std::int64_t begin_ns = back.state->begin_ns;
  for (std::uint32_t k = 0; k < back.count; ++k) {
    const Copy piece = back.results[k];
    copy_part(piece, blockIdx.x, gridDim.x);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  // The ticket must reach the host after every block's results. Fences are cumulative, so one
  // after the barrier covers the whole block. The counter wraps to zero at the last block.
  if (gridDim.x > 1) {
    __threadfence_system();
    if (atomicInc(&back.state->blocks_done, gridDim.x - 1) != gridDim.x - 1) return;
  }
  *reinterpret_cast<longlong2*>(back.completion) = {begin_ns, device_ns()};
  __threadfence_system();
  *static_cast<volatile std::uint32_t*>(&back.completion->ticket) = ticket;
}

__global__ void stamp_kernel(std::int64_t* time_ns) {
  *time_ns = device_ns();
}

}  // namespace

void launch_gather(const Gather& gather, CUstream_st* stream) {
  const unsigned blocks =
      gather.max_items * gather.blocks_per_item + blocks_for(gather.table.bytes);
  gather_kernel<<<blocks, kThreads, 0, stream>>>(gather);
}

void launch_write_back(const WriteBack& back, CUstream_st* stream) {
  const unsigned blocks = blocks_for(std::min(back.max_bytes, kMaxWriteBlocks * kBlockBytes));
  write_back_kernel<<<blocks, kThreads, 0, stream>>>(back);
}

void launch_stamp(std::int64_t* time_ns, CUstream_st* stream) {
  stamp_kernel<<<1, 1, 0, stream>>>(time_ns);
}

const void* sample_kernel() {
  return reinterpret_cast<const void*>(stamp_kernel);
}

}  // namespace penstock
