#include "plugins/stages/signal_stats/level_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

/// A block is a tail if the one before was over so many times as long.
constexpr int kTailRatio = 4;
/// Tails of so many samples in all are the measure of the next block, since blocks may stay short.
constexpr int kLeastMeasure = 32;

}  // namespace

LevelMeter::LevelMeter(double rate_hz, bool is_complex) : mean_(rate_hz), is_complex_(is_complex) {}

bool LevelMeter::is_tail(int samples, int samples_before) {
  return std::int64_t{samples} * kTailRatio < samples_before;
}

Levels LevelMeter::read(const kernels::SignalStats& block, double pts_s, bool lacks_mean) {
  if (!std::isfinite(block.mean)) {
    held_ = 0;
    return {NAN, NAN, NAN};
  }
  const bool stuck = is_stuck(block);
  const double offset =
      is_complex_ ? 0 : block.mean - mean_.follow(block, pts_s, stuck, lacks_mean);
  const double rms = block.rms;
  const double variance = rms * rms;
  const double square = offset * offset;
  Powers powers{.second = variance + square,
                .fourth = variance * (block.kurtosis * variance +
                                      4 * offset * block.skewness * rms + 6 * square) +
                          square * square,
                .peak = std::max(block.above + offset, block.below - offset),
                .samples = block.samples};
  if (stuck) {
    previous_ = powers;
    tails_ = {};
  } else {
    powers = topped_up(powers);
  }
  // Complex samples have that of the real signal which they stand for.
  const double kurtosis = (is_complex_ ? 1.5 : 1) * powers.fourth / (powers.second * powers.second);
  return {std::sqrt(powers.second), powers.peak, kurtosis, stuck};
}

bool LevelMeter::is_stuck(const kernels::SignalStats& block) {
  if (block.held < block.samples) {
    held_ = 0;
    return false;
  }
  const bool goes_on = std::exchange(held_value_, block.mean) == block.mean;
  // A tail goes on from a block that was stuck even while a filter's output still fades.
  held_ = block.samples + (goes_on || (held_ >= kLeastHeld && block.samples > 1) ? held_ : 0);
  return held_ >= kLeastHeld;
}

LevelMeter::Powers LevelMeter::pooled(const Powers& earlier, const Powers& later) {
  const double share = 1.0 * later.samples / (earlier.samples + later.samples);
  return {.second = std::lerp(earlier.second, later.second, share),
          .fourth = std::lerp(earlier.fourth, later.fourth, share),
          .peak = std::max(earlier.peak, later.peak),
          .samples = earlier.samples + later.samples};
}

/// A few samples have no level of their own: they may lie at a wave's crest or at its zero. So a
/// tail is measured as the end of a block that is otherwise like the one before.
LevelMeter::Powers LevelMeter::topped_up(const Powers& own) {
  if (!is_tail(own.samples, previous_.samples)) {
    tails_ = {};
    return previous_ = own;
  }
  tails_ = pooled(tails_, own);
  Powers rest = previous_;
  rest.samples = std::max(rest.samples - tails_.samples, 0);
  const Powers whole = pooled(rest, tails_);
  if (tails_.samples >= kLeastMeasure || rest.samples == 0) previous_ = std::exchange(tails_, {});
  return whole;
}

}  // namespace penstock
