#pragma once

#include <cstdint>
#include <optional>

#include "pipeline/api/clock.hpp"

namespace penstock {

/// Keeps a fault that recurs from filling the log. It is for one thread at a time.
class LogThrottle {
 public:
  explicit LogThrottle(std::int64_t every_ns = kNsPerSecond) : every_ns_(every_ns) {}

  /// Whether to log now. It is true for the first call, and then once in each interval.
  bool is_due() {
    const std::int64_t now_ns = steady_ns();
    if (last_ns_ && now_ns - *last_ns_ < every_ns_) return false;
    last_ns_ = now_ns;
    return true;
  }

  /// The fault has gone, so the next one is news.
  void reset() { last_ns_.reset(); }

 private:
  std::int64_t every_ns_;
  std::optional<std::int64_t> last_ns_;
};

}  // namespace penstock
