#pragma once

#include <algorithm>
#include <cstdint>

#include "pipeline/api/clock.hpp"

namespace penstock::media {

/// Learns how much `Work` something does in a second, from a first guess and the time that it is
/// seen to take. Its owner locks it.
class CapacityMeter {
 public:
  explicit CapacityMeter(double work_per_s) : work_per_s_(work_per_s) {}

  double work_per_s() const { return work_per_s_; }

  /// For time in which it could have done no more.
  void add_at_full_rate(double work, std::int64_t ns) {
    work_ += work;
    ns_ += ns;
    if (ns_ < kSampleNs) return;
    // It learns fast at first. Later its noise would only move sources back and forth.
    weight_ = std::max(weight_ * 0.9, kLeastWeight);
    work_per_s_ += weight_ * (work_ / to_seconds(ns_) - work_per_s_);
    work_ = 0;
    ns_ = 0;
  }

  /// For any time: it can do at least what it has done.
  void add_at_any_rate(double work, std::int64_t ns) {
    work_per_s_ = std::max(work_per_s_, work / to_seconds(ns));
  }

 private:
  static constexpr std::int64_t kSampleNs = kNsPerSecond / 2;
  static constexpr double kLeastWeight = 0.03;

  double work_per_s_;
  double weight_ = 0.5;
  double work_ = 0;
  std::int64_t ns_ = 0;
};

}  // namespace penstock::media
