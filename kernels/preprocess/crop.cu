#include "kernels/preprocess/crop.hpp"
#include "kernels/preprocess/taps.hpp"

// A block works out one crop's taps, and its entry for the kernel of `preprocess`. The scratch
// memory has all the entries, and then all the taps.

namespace penstock::kernels {
namespace {

constexpr int kThreads = 256;

static_assert(sizeof(PreprocessEntry) % alignof(Tap) == 0);

__global__ void __launch_bounds__(kThreads)
    plan_crops(Table<CropEntry> table, Picture picture, PreprocessEntry* entries) {
  if (blockIdx.x >= *table.count) return;
  const CropEntry& crop = table.entries[blockIdx.x];
  const int count = tap_count(picture);
  Tap* own = reinterpret_cast<Tap*>(entries + table.max_items) + std::size_t{blockIdx.x} * count;
  for (int place = threadIdx.x; place < count; place += kThreads) {
    own[place] = tap_at(crop.plan, picture, place);
  }
  if (threadIdx.x != 0) return;
  PreprocessEntry entry = crop.picture;
  entry.plan = &crop.plan;
  entry.taps = own;
  entries[blockIdx.x] = entry;
}

}  // namespace

void crop_cuda(const CropArgs& args, CUstream_st* stream) {
  auto* entries = reinterpret_cast<PreprocessEntry*>(args.scratch);
  plan_crops<<<args.table.max_items, kThreads, 0, stream>>>(args.table, args.resizing.picture,
                                                            entries);
  PreprocessArgs resizing = args.resizing;
  resizing.table = {entries, args.table.count, args.table.max_items};
  preprocess_cuda(resizing, stream);
}

}  // namespace penstock::kernels
