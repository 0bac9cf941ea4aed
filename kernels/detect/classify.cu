#include "kernels/detect/classify.hpp"

// A block has an item, and a warp has a row. It finds each class as the best after the one before.

namespace penstock::kernels {
namespace {

constexpr int kWarp = 32;
constexpr int kWarps = 8;

struct Class {
  float value;  ///< The model's own, which still differs where the activation has saturated.
  int index;    ///< Negative if there is none.
};

__device__ bool comes_before(Class a, Class b) {
  if (a.index < 0 || b.index < 0) return a.index > b.index;
  return a.value != b.value ? a.value > b.value : a.index < b.index;
}

__device__ void rank_row(const Scores& scores, Activation activation, Ranked* best, int top) {
  const Scorer score_of(scores, activation);
  Class last{0, -1};
  for (int place = 0; place < top; ++place) {
    Class next{0, -1};
    for (int index = threadIdx.x; index < scores.count; index += kWarp) {
      const Class each{scores[index], index};
      if ((place == 0 || comes_before(last, each)) && comes_before(each, next) &&
          std::isfinite(score_of(each.value))) {
        next = each;
      }
    }
    for (int step = kWarp / 2; step > 0; step /= 2) {
      const Class other{__shfl_xor_sync(~0U, next.value, step),
                        __shfl_xor_sync(~0U, next.index, step)};
      if (comes_before(other, next)) next = other;
    }
    last = next;
    if (threadIdx.x == 0) best[place] = {next.index, next.index < 0 ? 0 : score_of(next.value)};
  }
}

__global__ void __launch_bounds__(kWarp* kWarps) rank_rows(ClassifyArgs args) {
  if (blockIdx.x >= *args.table.count) return;
  const ClassifyEntry entry = args.table.entries[blockIdx.x];
  for (int row = threadIdx.y; row < entry.rows; row += kWarps) {
    rank_row({.values = entry.scores + row * args.row_floats, .count = args.classes},
             args.activation, entry.result + row * args.top, args.top);
  }
}

}  // namespace

void classify_cuda(const ClassifyArgs& args, CUstream_st* stream) {
  rank_rows<<<args.table.max_items, dim3(kWarp, kWarps), 0, stream>>>(args);
}

}  // namespace penstock::kernels
