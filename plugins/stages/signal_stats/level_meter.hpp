#pragma once

#include <cstdint>

#include "kernels/signal/signal_stats.hpp"
#include "plugins/stages/signal_stats/mean_follower.hpp"

namespace penstock {

/// What a record says of one channel.
struct Levels {
  double rms = 0;
  double peak = 0;
  double kurtosis = 0;
  bool is_stuck = false;
};

/// Turns the moments of one channel's blocks, in order, into levels.
class LevelMeter {
 public:
  /// Complex samples are measured about 0.
  LevelMeter(double rate_hz, bool is_complex);

  /// The block has samples. If any is not finite, the levels are NaN.
  Levels read(const kernels::SignalStats& block, double pts_s, bool lacks_mean);

  /// Whether a block is topped up with the levels of the one before.
  static bool is_tail(int samples, int samples_before);

 private:
  /// Means of the second and fourth powers of a block's samples, and their greatest size.
  struct Powers {
    double second = 0;
    double fourth = 0;
    double peak = 0;
    int samples = 0;
  };

  bool is_stuck(const kernels::SignalStats& block);
  static Powers pooled(const Powers& earlier, const Powers& later);
  Powers topped_up(const Powers& own);

  MeanFollower mean_;
  bool is_complex_;
  double held_value_ = 0;
  std::int64_t held_ = 0;  ///< Samples, in blocks that had nothing else.
  Powers previous_;
  Powers tails_;  ///< Since then.
};

}  // namespace penstock
