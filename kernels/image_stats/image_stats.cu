#include <cuda_fp16.h>

#include "kernels/image_stats/pixel.hpp"

// A thread has the same pixels in every item, and takes a source's items in order, so no other
// touches its part of the state.

namespace penstock::kernels {
namespace {

constexpr int kWarp = 32;
constexpr int kWarps = 16;
constexpr int kParts = std::tuple_size_v<ImageStatsResult>;

/// Gives the sum to thread 0, always added in the same order.
__device__ double block_sum(double value) {
  __shared__ double by_warp[kWarps];
  for (int step = kWarp / 2; step > 0; step /= 2) value += __shfl_down_sync(~0U, value, step);
  if (threadIdx.x == 0) by_warp[threadIdx.y] = value;
  __syncthreads();
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    for (int warp = 1; warp < kWarps; ++warp) value += by_warp[warp];
  }
  __syncthreads();
  return value;
}

template <class T>
__global__ void __launch_bounds__(kWarp* kWarps) sum_pictures(ImageStatsArgs args) {
  if (blockIdx.y >= *args.table.count) return;
  const ImageStatsEntry* entries = args.table.entries + blockIdx.y;
  const std::uint32_t run = entries->run;
  for (std::uint32_t item = 0; item < run; ++item) {
    const ImageStatsEntry entry = entries[item];
    const Rect& content = entry.content;
    ImageSums sums;
    for (int y = blockIdx.x; y < content.height; y += kParts) {
      for (int x = threadIdx.y * kWarp + threadIdx.x; x < content.width; x += kWarp * kWarps) {
        add_pixel<T>(args.picture, entry, content.x + x, content.y + y, sums);
      }
    }
    const ImageSums part{
        {block_sum(sums.channels[0]), block_sum(sums.channels[1]), block_sum(sums.channels[2])},
        block_sum(sums.laplacian),
        block_sum(sums.laplacian_squared),
        block_sum(sums.change)};
    if (threadIdx.x == 0 && threadIdx.y == 0) (*entry.result)[blockIdx.x] = part;
  }
}

}  // namespace

void image_stats_cuda(const ImageStatsArgs& args, CUstream_st* stream) {
  const std::array by_element{sum_pictures<std::uint8_t>, sum_pictures<__half>,
                              sum_pictures<float>};
  const auto kernel = by_element[static_cast<int>(args.picture.element)];
  kernel<<<dim3(kParts, args.table.max_items), dim3(kWarp, kWarps), 0, stream>>>(args);
}

}  // namespace penstock::kernels
