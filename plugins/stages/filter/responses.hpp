#pragma once

#include <string_view>
#include <vector>

#include "kernels/signal/section.hpp"

// The recursive responses of `filter`. Frequencies are in cycles a sample unless they are in Hz.

namespace penstock {

using Sections = std::vector<kernels::Section>;

/// Near half the rate, sections stray from the analogue response that they stand for. These
/// weights, a linear-phase filter, take that back.
inline constexpr int kCorrectionTaps = 63;

struct Response {
  Sections sections;
  std::vector<double> correction{1};
};

// Butterworth, 3 dB down at each edge, and falling by 24 dB an octave.
Sections low_pass(double edge);
Sections high_pass(double edge);
Sections band_pass(double low, double high);

/// A `high_pass` and then the integral over seconds, once or twice.
Response integral(int times, double edge_hz, double rate_hz);

/// The curve `a` or `c` of IEC 61672-1.
Response weighting(std::string_view curve, double rate_hz);

}  // namespace penstock
