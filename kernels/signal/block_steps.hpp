#pragma once

#include <limits>

#include "kernels/signal/envelope.hpp"
#include "kernels/signal/row.hpp"
#include "kernels/signal/signal_stats.hpp"

// The kernels that need nothing but their own block.

namespace penstock::kernels {

/// Two passes, since moments about zero would drown in an offset.
PENSTOCK_TWIN void measure(const SignalStatsArgs& /*args*/, const Row<BlockEntry>& row,
                           int /*part*/) {
  const int length = row.entry->length;
  const double scale = row.scale();
  const bool complex = row.is_complex();
  Sample mean{};
  int non_finite = 0;
  read_block(row, 0, length, [&](int /*at*/, Sample sample) {
    mean.re += sample.re;
    mean.im += sample.im;
    non_finite += is_finite(sample) ? 0 : 1;
  });
  mean = {team::sum(mean.re) / length, complex ? team::sum(mean.im) / length : 0};

  SignalStats& stats = *row.output<SignalStats>(sizeof(SignalStats));
  if (!is_finite(mean)) {
    constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
    non_finite = team::sum(non_finite);
    if (team::rank() == 0) stats = {kNan, kNan, kNan, kNan, kNan, length, non_finite};
    return;
  }

  double second = 0;
  double fourth = 0;
  double highest = 0;
  read_block(row, 0, length, [&](int /*at*/, Sample sample) {
    const double re = sample.re - mean.re;
    const double im = sample.im - mean.im;
    const double square = re * re + im * im;
    second += square;
    fourth += square * square;
    highest = std::max(highest, square);
  });
  second = team::sum(second) / length;
  fourth = team::sum(fourth) / length;
  highest = team::max(highest);
  if (team::rank() != 0) return;
  stats = {.mean = complex ? std::hypot(mean.re, mean.im) * std::abs(scale) : mean.re * scale,
           .rms = static_cast<float>(std::sqrt(second) * std::abs(scale)),
           .peak = static_cast<float>(std::sqrt(highest) * std::abs(scale)),
           .crest = static_cast<float>(std::sqrt(highest / second)),
           .kurtosis = static_cast<float>((complex ? 1.5 : 1) * fourth / (second * second)),
           .samples = length,
           .non_finite = 0};
}

/// The samples in one part of a row.
inline constexpr int kEnvelopePart = 2048;

PENSTOCK_TWIN void take_magnitudes(const EnvelopeArgs& args, const Row<BlockEntry>& row, int part) {
  auto* output = row.output<float>(float_row_bytes(args.block));
  const double scale = std::abs(row.scale());
  const int from = part * kEnvelopePart;
  const int to = std::min(from + kEnvelopePart, row.entry->length);
  read_block(row, from, to, [&](int at, Sample sample) {
    const double magnitude = sample.im == 0
                                 ? std::abs(sample.re)
                                 : std::sqrt(sample.re * sample.re + sample.im * sample.im);
    output[at] = static_cast<float>(magnitude * scale);
  });
}

}  // namespace penstock::kernels
