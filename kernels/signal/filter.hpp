#pragma once

#include <vector>

#include "kernels/signal/samples.hpp"
#include "kernels/signal/slider.hpp"

namespace penstock::kernels {

inline constexpr int kMaxTaps = 8191;

constexpr History filter_history() {
  return {kMaxTaps + 1, (kMaxTaps + 1) * sizeof(Sample)};
}

/// A windowed sinc (Hamming) with a gain of 1 in the middle of its band, as SciPy's `firwin`. The
/// edges are fractions of half the rate: a low pass starts at 0, and a high pass ends at 1.
std::vector<double> design_filter(int taps, double low, double high);

/// What an entry's `source` points to.
struct FilterSource : SampleLayout {
  const double* weights = nullptr;  ///< The taps, that of the oldest sample first.
  int taps = 0;
};

inline Slider filter_slider(int taps, int decimate) {
  return {taps, decimate, 0};
}

/// A causal FIR filter from rest, of which every `decimate`th value is given, from the first, as
/// rows of floats: `windows` of them for an entry. A sample that is not finite counts as zero, and
/// makes one value of its own item NaN.
struct FilterArgs {
  Rows<StreamEntry> rows;
  int decimate = 1;
  int output_block = 0;  ///< The most values in a row.
};

void filter_cpu(const FilterArgs& args);
void filter_cuda(const FilterArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
