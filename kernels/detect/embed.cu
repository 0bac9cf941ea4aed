#include <cmath>

#include "kernels/detect/embed.hpp"

// A warp has an item.

namespace penstock::kernels {
namespace {

constexpr int kWarp = 32;

__global__ void __launch_bounds__(kWarp) scale_to_unit(EmbedArgs args) {
  if (blockIdx.x >= *args.table.count) return;
  const EmbedEntry entry = args.table.entries[blockIdx.x];
  float squares = 0;
  for (int i = threadIdx.x; i < args.size; i += kWarp)
    squares += entry.numbers[i] * entry.numbers[i];
  for (int step = kWarp / 2; step > 0; step /= 2) squares += __shfl_xor_sync(~0U, squares, step);
  const float length = std::sqrt(squares);
  const bool has_length = std::isfinite(length) && length > 0;
  for (int i = threadIdx.x; i < args.size; i += kWarp) {
    entry.result[i] = has_length ? entry.numbers[i] / length : 0;
  }
}

}  // namespace

void embed_cuda(const EmbedArgs& args, CUstream_st* stream) {
  scale_to_unit<<<args.table.max_items, kWarp, 0, stream>>>(args);
}

}  // namespace penstock::kernels
