#pragma once

#include "kernels/twin.hpp"

namespace penstock::kernels {

struct EmbedEntry {
  const float* numbers = nullptr;
  float* result = nullptr;
};

/// Scales each item's numbers to a length of 1. If they have no finite length above 0, all are 0.
struct EmbedArgs {
  Table<EmbedEntry> table;
  int size = 0;
};

void embed_cpu(const EmbedArgs& args);
void embed_cuda(const EmbedArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
