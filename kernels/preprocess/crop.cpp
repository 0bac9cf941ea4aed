#include "kernels/preprocess/crop.hpp"

#include <span>

#include "kernels/preprocess/taps.hpp"

namespace penstock::kernels {

std::size_t crop_scratch_bytes(const Picture& picture) {
  return sizeof(PreprocessEntry) + tap_count(picture) * sizeof(Tap);
}

void crop_cpu(const CropArgs& args) {
  const std::uint32_t one = 1;
  for (const CropEntry& crop : std::span(args.table.entries, *args.table.count)) {
    PreprocessEntry entry = crop.picture;
    entry.plan = &crop.plan;
    PreprocessArgs resizing = args.resizing;
    resizing.table = {&entry, &one, one};
    preprocess_cpu(resizing);
  }
}

}  // namespace penstock::kernels
