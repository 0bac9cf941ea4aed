#pragma once

#include "kernels/signal/samples.hpp"

namespace penstock::kernels {

/// Of one row: real samples about their mean, and the lengths of complex ones. With any sample not
/// finite, the reals are NaN.
struct SignalStats {
  double mean;  ///< Of complex samples, its magnitude.
  float rms;
  float skewness;  ///< These two are 0 where `rms` is.
  float kurtosis;
  float above;  ///< The farthest that a sample lies on each side.
  float below;
  int samples;
  int non_finite;
  int held;  ///< For how many of the last samples the source had one value.
};

struct StatsEntry : BlockEntry {
  int left_out = 0;  ///< So many of its first samples count only if they are not finite.
};

/// An entry's `output` is a `SignalStats` for each channel.
struct SignalStatsArgs {
  Rows<StatsEntry> rows;
};

void signal_stats_cpu(const SignalStatsArgs& args);
void signal_stats_cuda(const SignalStatsArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
