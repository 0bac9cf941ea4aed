#include "plugins/stages/signal_stats/level_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

/// The mean's time constant. With it a wave of 0.5 Hz reads 1% low, and a step fades in 15 s.
constexpr double kMemoryS = 3;
/// A block is a tail if the one before was over so many times as long.
constexpr int kTailRatio = 4;
/// A tail of at least so many samples is the measure of the next block, since blocks may stay
/// short.
constexpr int kLeastMeasure = 32;

}  // namespace

LevelMeter::LevelMeter(double rate_hz, bool is_complex)
    : memory_(kMemoryS * rate_hz), is_complex_(is_complex) {}

Levels LevelMeter::read(const kernels::SignalStats& block) {
  if (!std::isfinite(block.mean)) {
    held_ = 0;
    return {NAN, NAN, NAN};
  }
  const bool stuck = is_stuck(block);
  // The value that it sticks at says nothing of the signal's mean.
  const double offset = is_complex_ || stuck ? 0 : block.mean - follow(block);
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

double LevelMeter::follow(const kernels::SignalStats& block) {
  const double before = followed_ > 0 ? mean_ : block.mean;
  followed_ += block.samples;
  // At first it remembers about half of the time so far, so that a surge at the start soon fades.
  const double share = std::max(2 * block.samples / (followed_ + block.samples),
                                -std::expm1(-block.samples / memory_));
  mean_ = before + share * (block.mean - before);
  // Either end alone would misread the level of every wave that is slower than a block.
  return (before + mean_) / 2;
}

/// A few samples have no level of their own: they may lie at a wave's crest or at its zero. So a
/// tail is measured as the end of a block that is otherwise like the one before.
LevelMeter::Powers LevelMeter::topped_up(const Powers& own) {
  const Powers before = previous_;
  const bool is_tail = std::int64_t{own.samples} * kTailRatio < before.samples;
  if (!is_tail || own.samples >= kLeastMeasure) previous_ = own;
  if (!is_tail) return own;
  const double share = 1.0 * own.samples / before.samples;
  return {.second = std::lerp(before.second, own.second, share),
          .fourth = std::lerp(before.fourth, own.fourth, share),
          .peak = std::max(before.peak, own.peak),
          .samples = own.samples};
}

}  // namespace penstock
