#pragma once

#include <vector>

#include "kernels/signal/samples.hpp"
#include "kernels/signal/section.hpp"
#include "kernels/signal/slider.hpp"

// A filter has two parts. Its front, which most sources do without, tunes and runs recursive
// sections at the input's rate. Then a window of weights slides along, and may change the rate.

namespace penstock::kernels {

inline constexpr int kMaxTaps = 8191;
inline constexpr int kMaxSections = 10;

/// In a row's state, behind its ring.
struct FrontState {
  SectionState sections[kMaxSections][2];  ///< For real parts and for imaginary ones.
  Sample last;                             ///< The last finite input.
};

constexpr History filter_history() {
  return {kMaxTaps + 1, (kMaxTaps + 1) * sizeof(Sample) + sizeof(FrontState)};
}

/// A windowed sinc with a gain of 1 in the middle of its band, as SciPy's `firwin`. The edges are
/// fractions of half the rate: a low pass starts at 0, and a high pass ends at 1. The window is
/// Kaiser's with this `beta`, or with 0 Hamming's.
std::vector<double> design_filter(int taps, double low, double high, double beta = 0);

/// Turns each frequency a quarter of a cycle. `taps` is 3 more than a multiple of 4.
std::vector<double> design_hilbert(int taps, double beta);

struct FilterFront : SampleLayout {
  std::array<Section, kMaxSections> sections{};
  int section_count = 0;
  /// If not 0, each sample is turned by so much more than the last, in parts of 2^64 to a cycle.
  std::uint64_t turn = 0;
};

/// What an entry's `source` points to. With a front, its layout is that of the front's output.
struct FilterSource : SampleLayout {
  const FilterFront* front = nullptr;
  /// The taps, that of the oldest sample first. With `phases`, there is a set of them for each of
  /// so many even fractions of a sample, and one for the whole.
  const double* weights = nullptr;
  int taps = 0;
  int phases = 0;
  std::int64_t step = kOneSample;
  /// It gives the analytic signal's magnitude. For real samples the weights are `design_hilbert`'s.
  bool gives_envelope = false;

  /// The samples that an output stands for, and one before them.
  PENSTOCK_TWIN int reach() const {
    return static_cast<int>((step + kOneSample - 1) >> kFractionBits) + 1;
  }
  /// With one sample before the taps too, which stands in for the next if that is not finite.
  PENSTOCK_TWIN int span() const { return std::max(taps + 1, reach()); }
};

struct FilterEntry : StreamEntry {
  /// With a front, this is its input, and it writes `input`.
  const std::byte* front_input = nullptr;
  std::byte* front_output = nullptr;
  std::uint32_t fraction = 0;  ///< What `Slider::advance` gave.
};

/// A causal filter that gives rows of marked floats: `windows` of them for an entry, the first at
/// the first sample. Where a window reaches back past a restart, it finds the samples so far there,
/// mirrored to and fro, so there is no step. A sample that is not finite makes one value of its own
/// item NaN, and counts as the one before.
struct FilterArgs {
  Rows<FilterEntry> rows;
  int output_block = 0;  ///< The most values in a row.
  bool may_have_front = false;
};

void filter_cpu(const FilterArgs& args);
void filter_cuda(const FilterArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
