#pragma once

#include <limits>

#include "kernels/signal/marks.hpp"
#include "kernels/signal/row.hpp"
#include "kernels/signal/signal_stats.hpp"

namespace penstock::kernels {

/// Two passes, since moments about zero would drown in an offset.
PENSTOCK_TWIN void measure(const SignalStatsArgs& /*args*/, const Row<StatsEntry>& row,
                           int /*part*/) {
  const int length = row.entry->length;
  const int from = row.entry->left_out;
  const int count = length - from;
  const double scale = row.scale();
  const bool complex = row.is_complex();
  Sample last{};
  if (length > 0) {
    read_item(*row.entry, row.channel, 0, length - 1, length,
              [&](int /*at*/, Sample sample) { last = sample; });
  }
  HeldCount held_count(*row.entry->source, 0, last);
  Sample mean{};
  int non_finite = 0;
  // From the last sample, so that the mean of one value is that value.
  read_block(row, 0, length, [&](int at, Sample sample) {
    if (at >= from || !is_finite(sample)) {
      mean.re += sample.re - last.re;
      mean.im += sample.im - last.im;
    }
    non_finite += is_finite(sample) ? 0 : 1;
    held_count.add(at, sample);
  });
  mean = {last.re + team::sum(mean.re) / count, complex ? last.im + team::sum(mean.im) / count : 0};

  SignalStats& stats = *row.output<SignalStats>(sizeof(SignalStats));
  if (!is_finite(mean)) {
    constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
    non_finite = team::sum(non_finite);
    if (team::rank() == 0) stats = {kNan, kNan, kNan, kNan, kNan, kNan, length, non_finite, 0};
    return;
  }

  double second = 0;
  double third = 0;
  double fourth = 0;
  double above = 0;
  double below = 0;
  read_block(row, from, length, [&](int /*at*/, Sample sample) {
    const double away = (complex ? sample.re : sample.re - mean.re) * scale;
    const double im = sample.im * scale;
    const double square = away * away + im * im;
    second += square;
    third += square * away;
    fourth += square * square;
    above = std::max(above, complex ? square : away);
    below = std::max(below, -away);
  });
  second = team::sum(second) / count;
  third = team::sum(third) / count;
  fourth = team::sum(fourth) / count;
  above = team::max(above);
  below = team::max(below);
  const int held = held_count.before(length);
  if (team::rank() != 0) return;
  const double rms = std::sqrt(second);
  const bool varies = second > 0;
  stats = {.mean = complex ? std::hypot(mean.re, mean.im) * std::abs(scale) : mean.re * scale,
           .rms = static_cast<float>(rms),
           .skewness = static_cast<float>(varies && !complex ? third / (second * rms) : 0),
           .kurtosis = static_cast<float>(varies ? fourth / (second * second) : 0),
           .above = static_cast<float>(complex ? std::sqrt(above) : above),
           .below = static_cast<float>(complex ? 0 : below),
           .samples = length,
           .non_finite = 0,
           .held = held};
}

}  // namespace penstock::kernels
