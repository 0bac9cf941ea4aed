#include <cuda_fp16.h>

#include "kernels/infer/rows.hpp"

// A batch's grid has its row in x, since that may be one of many more than a y can count.

namespace penstock::kernels {
namespace {

constexpr int kThreads = team::kGpuThreads;
/// A thread has this many loads under way at once.
constexpr int kInFlight = 8;

unsigned parts_for(std::size_t count) {
  constexpr std::size_t kPart = kThreads * kInFlight;
  return static_cast<unsigned>(std::min<std::size_t>((count + kPart - 1) / kPart, 4096));
}

/// This block's share of a row. With no `from`, it writes zeros.
template <class From, class To>
__device__ void convert_part(const From* from, std::size_t count, To* to) {
  constexpr std::size_t kPart = kThreads * kInFlight;
  for (std::size_t first = blockIdx.y * kPart + threadIdx.x; first < count;
       first += gridDim.y * kPart) {
    From held[kInFlight]{};
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (from && first + k * kThreads < count) held[k] = from[first + k * kThreads];
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k * kThreads < count) to[first + k * kThreads] = static_cast<To>(held[k]);
    }
  }
}

__device__ void copy_part(const std::byte* from, std::size_t bytes, std::byte* to) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to);
  if ((addresses | bytes) % sizeof(uint4) != 0) return convert_part(from, bytes, to);
  convert_part(reinterpret_cast<const uint4*>(from), bytes / sizeof(uint4),
               reinterpret_cast<uint4*>(to));
}

__global__ void __launch_bounds__(kThreads) feed(FeedArgs args) {
  const int index = blockIdx.x;
  std::byte* to = args.tensor + index * args.row_bytes;
  if (!args.batch.has(index)) return copy_part(nullptr, args.row_bytes, to);
  const Batch::Row row = args.batch[index];
  if (row.index == 0 && blockIdx.y == 0 && threadIdx.x == 0) clear_failure(*row.entry);
  if (args.samples.length == 0) {
    copy_part(row.entry->input, args.row_bytes, to);
  } else if (args.samples.number == Number::f16) {
    write_samples(row, args.samples, reinterpret_cast<__half*>(to));
  } else {
    write_samples(row, args.samples, reinterpret_cast<float*>(to));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) collect(CollectArgs args) {
  if (!args.batch.has(blockIdx.x)) return;
  convert_part(reinterpret_cast<const T*>(args.tensor) + std::size_t{blockIdx.x} * args.count,
               args.count, floats_of(args.batch[blockIdx.x], args.row_bytes, args.offset_bytes));
}

__global__ void __launch_bounds__(kThreads) spoil(SpoilArgs args) {
  spoil_row(args);
}

/// One warp.
__global__ void count_rows(CountRowsArgs args) {
  unsigned rows = 0;
  for (unsigned item = threadIdx.x; item < *args.table.count; item += warpSize) {
    rows += args.table.entries[item].rows;
    clear_failure(args.table.entries[item]);
  }
  for (int step = warpSize / 2; step > 0; step /= 2) rows += __shfl_xor_sync(~0U, rows, step);
  if (threadIdx.x == 0) *args.rows = rows;
}

__global__ void __launch_bounds__(kThreads) pad(PadArgs args) {
  const int pixel = blockIdx.x * kThreads + threadIdx.x;
  if (blockIdx.y < *args.table.count && pixel < args.from.width * args.from.height) {
    pad_pixel<__half>(args, blockIdx.y, pixel);
  }
}

}  // namespace

void count_rows_cuda(const CountRowsArgs& args, CUstream_st* stream) {
  count_rows<<<1, 32, 0, stream>>>(args);
}

void pad_cuda(const PadArgs& args, CUstream_st* stream) {
  const dim3 grid(divide_up(args.from.width * args.from.height, kThreads), args.table.max_items);
  pad<<<grid, kThreads, 0, stream>>>(args);
}

void feed_cuda(const FeedArgs& args, CUstream_st* stream) {
  const unsigned parts =
      args.samples.length > 0 ? 1 : parts_for(args.row_bytes / sizeof(uint4) + 1);
  feed<<<dim3(args.tensor_rows, parts), kThreads, 0, stream>>>(args);
}

void collect_cuda(const CollectArgs& args, CUstream_st* stream) {
  const std::array by_number{collect<std::uint8_t>, collect<std::int8_t>, collect<std::int32_t>,
                             collect<std::int64_t>, collect<__half>,      collect<float>,
                             collect<double>};
  const auto kernel = by_number[static_cast<int>(args.number)];
  kernel<<<dim3(args.batch.rows, parts_for(args.count)), kThreads, 0, stream>>>(args);
}

void spoil_cuda(const SpoilArgs& args, CUstream_st* stream) {
  spoil<<<1, kThreads, 0, stream>>>(args);
}

}  // namespace penstock::kernels
