#pragma once

#include <cstddef>

#include "kernels/preprocess/preprocess.hpp"

// As `preprocess`, but each picture comes from a rectangle of its own, so its plan is in its entry.

namespace penstock::kernels {

struct CropEntry {
  PreprocessPlan plan;
  PreprocessEntry picture;  ///< Its `plan` and `taps` are not read.
};

struct CropArgs {
  Table<CropEntry> table;
  PreprocessArgs resizing;       ///< Its table is not read.
  std::byte* scratch = nullptr;  ///< `crop_scratch_bytes` for each of `max_items`, aligned to 8.
};

std::size_t crop_scratch_bytes(const Picture& picture);

void crop_cpu(const CropArgs& args);
void crop_cuda(const CropArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
