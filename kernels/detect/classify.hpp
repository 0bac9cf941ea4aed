#pragma once

#include <cstddef>

#include "kernels/detect/scores.hpp"

namespace penstock::kernels {

struct Ranked {
  int index = -1;  ///< Negative where the model gave too few finite scores.
  float score = 0;
};

struct ClassifyEntry {
  const float* scores = nullptr;  ///< Of the item's first row.
  Ranked* result = nullptr;       ///< `top` for each row.
  int rows = 1;
};

/// Gives the best classes of each row, best first; of equal ones, the lower index first.
struct ClassifyArgs {
  Table<ClassifyEntry> table;
  std::size_t row_floats = 0;  ///< From one row's scores to the next's.
  int classes = 0;
  int top = 1;
  Activation activation = Activation::automatic;
};

void classify_cpu(const ClassifyArgs& args);
void classify_cuda(const ClassifyArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
