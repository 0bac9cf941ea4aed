#pragma once

#include "kernels/signal/samples.hpp"

namespace penstock::kernels {

/// Gives the magnitude of each sample, as rows of real floats.
struct EnvelopeArgs {
  Rows<BlockEntry> rows;
  int block = 0;  ///< The most samples in a row.
};

void envelope_cpu(const EnvelopeArgs& args);
void envelope_cuda(const EnvelopeArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
