#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {

/// Spaces one source's gap records out. A few come at once, each in its place. Past those there is
/// one a second, which stands for all since the last. For one thread.
class GapMerger {
 public:
  struct Gaps {
    std::uint64_t at = 0;  ///< Of the first.
    std::uint64_t missing = 0;
    std::uint64_t count = 0;
  };

  void add(std::uint64_t at, std::uint64_t missing) {
    if (held_.count++ == 0) held_.at = at;
    held_.missing += missing;
  }

  bool has_any() const { return held_.count > 0; }
  Gaps take() { return std::exchange(held_, {}); }

  /// Whether a record may go now, if `burst` may after a quiet time. If so, it is counted.
  bool claim_turn(std::int64_t now_ns, int burst) {
    const std::int64_t turn_ns =
        std::max(last_turn_ns_ + kNsPerSecond, now_ns - (burst - 1) * kNsPerSecond);
    if (turn_ns > now_ns) return false;
    last_turn_ns_ = turn_ns;
    return true;
  }

 private:
  Gaps held_;
  std::int64_t last_turn_ns_ = std::numeric_limits<std::int64_t>::min();
};

}  // namespace penstock
