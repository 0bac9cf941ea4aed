#pragma once

#include "kernels/signal/samples.hpp"

namespace penstock::kernels {

/// Of one row. All but `mean` are about the mean. With any sample not finite, the five are NaN.
struct SignalStats {
  double mean;  ///< Of complex samples, its magnitude.
  float rms;
  float peak;
  float crest;
  float kurtosis;  ///< Of complex samples, that of the real signal that they stand for.
  int samples;
  int non_finite;
};

/// An entry's `output` is a `SignalStats` for each channel.
struct SignalStatsArgs {
  Rows<BlockEntry> rows;
};

void signal_stats_cpu(const SignalStatsArgs& args);
void signal_stats_cuda(const SignalStatsArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
