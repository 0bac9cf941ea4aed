#pragma once

#include "kernels/signal/signal_stats.hpp"

namespace penstock {

/// Follows the mean of one real channel from block to block. A block's own mean would take a slow
/// wave for an offset. What it has wrongly taken in would read as signal for seconds, so it is wary
/// of knocks, steps and outages.
class MeanFollower {
 public:
  explicit MeanFollower(double rate_hz) : rate_hz_(rate_hz) {}

  /// Returns the mean that the block is measured about. `pts_s` is that of its start.
  double follow(const kernels::SignalStats& block, double pts_s, bool is_stuck, bool lacks_mean);

 private:
  bool is_knock(const kernels::SignalStats& block);
  bool has_stepped(const kernels::SignalStats& block, double seconds);

  double rate_hz_;
  double mean_ = 0;
  double followed_s_ = 0;
  double end_s_ = 0;
  double block_s_ = 0;
  double least_share_ = 0;  ///< Of the mean, for a block of that length.
  bool was_stuck_ = false;
  double level_ = 0;  ///< About the mean, in the last block that was followed.
  int knocks_ = 0;    ///< Blocks in a row.
  double plateau_ = 0;
  double plateau_s_ = 0;
};

}  // namespace penstock
