#include "plugins/stages/signal_stats/mean_follower.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace penstock {
namespace {

/// The mean's time constant. With it a wave of 0.5 Hz reads 1% low.
constexpr double kMemoryS = 3;
/// After an outage this long, or so long at another level with only noise, the offset is a new one.
constexpr double kNewOffsetS = 1;
/// A knock is so many times the level before it. One that lasts for more blocks is a new level.
constexpr double kKnockRatio = 10;
constexpr int kKnockBlocks = 2;

}  // namespace

double MeanFollower::follow(const kernels::SignalStats& block, double pts_s, bool is_stuck,
                            bool lacks_mean) {
  const double seconds = block.samples / rate_hz_;
  const bool after_outage = pts_s - std::exchange(end_s_, pts_s + seconds) >= kNewOffsetS;
  // The value that it sticks at says nothing of the mean, and is also in the block after.
  if (std::exchange(was_stuck_, is_stuck) || is_stuck) {
    followed_s_ = 0;
    return block.mean;
  }
  if (after_outage) followed_s_ = 0;
  // A filter's ringing would stay in the mean for longer than it lasts.
  if (lacks_mean) return followed_s_ > 0 ? mean_ : block.mean;
  if (has_stepped(block, seconds)) followed_s_ = 0;
  if (followed_s_ > 0 && is_knock(block)) return mean_;

  const double before = followed_s_ > 0 ? mean_ : block.mean;
  followed_s_ += seconds;
  // At first it remembers about half of the time so far, so that a surge at the start soon fades.
  if (std::exchange(block_s_, seconds) != seconds) least_share_ = -std::expm1(-seconds / kMemoryS);
  const double share = std::max(2 * seconds / (followed_s_ + seconds), least_share_);
  mean_ = before + share * (block.mean - before);
  level_ = std::hypot(block.rms, block.mean - before);
  // Either end alone would misread the level of every wave that is slower than a block.
  return (before + mean_) / 2;
}

bool MeanFollower::is_knock(const kernels::SignalStats& block) {
  knocks_ = block.rms > kKnockRatio * level_ && knocks_ < kKnockBlocks ? knocks_ + 1 : 0;
  return knocks_ > 0;
}

bool MeanFollower::has_stepped(const kernels::SignalStats& block, double seconds) {
  if (std::abs(block.mean - plateau_) > block.rms / 2 || std::abs(block.mean - mean_) < block.rms) {
    plateau_ = block.mean;
    plateau_s_ = 0;
    return false;
  }
  plateau_s_ += seconds;
  return plateau_s_ >= kNewOffsetS;
}

}  // namespace penstock
