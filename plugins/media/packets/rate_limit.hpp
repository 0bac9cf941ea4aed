#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock::media {

/// Thins frames out to `max_fps`: it takes the first in each period. It lasts as long as its
/// source. One thread at a time may use it.
class RateLimit {
 public:
  /// 0 takes all.
  explicit RateLimit(double max_fps) : max_fps_(max_fps) {}

  bool is_set() const { return max_fps_ > 0; }
  std::int64_t period_ns() const { return to_ns(1 / max_fps_); }

  /// Rounding or jitter may put a frame just short of the period that it belongs to.
  std::int64_t period_of(std::int64_t pts_ns, std::int64_t duration_ns) const {
    return static_cast<std::int64_t>(to_seconds(pts_ns + duration_ns / 4) * max_fps_);
  }

  bool would_take(std::int64_t pts_ns, std::int64_t duration_ns) const {
    return !is_set() || period_of(pts_ns, duration_ns) > last_period_;
  }

  /// For frames in the order of showing, lost ones too: how many it takes of so many, the last of
  /// which is at `pts_ns`.
  std::uint64_t take(std::int64_t pts_ns, std::int64_t duration_ns, std::uint64_t frames = 1) {
    if (!is_set() || frames == 0) return frames;
    const std::int64_t period = period_of(pts_ns, duration_ns);
    if (period <= last_period_) return 0;
    return std::min<std::uint64_t>(frames, period - std::exchange(last_period_, period));
  }

 private:
  double max_fps_;
  std::int64_t last_period_ = -1;
};

}  // namespace penstock::media
