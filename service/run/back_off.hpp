#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "pipeline/api/random_number.hpp"

namespace penstock {

/// The pauses between a source's tries. Their bound doubles, and each is from half of it to all of
/// it, so that cameras that fell together do not return together.
class BackOff {
 public:
  std::chrono::milliseconds next() {
    const auto bound = std::exchange(bound_, std::min(2 * bound_, kLongest));
    return bound / 2 + bound * static_cast<int>(random_number(0, 1023)) / 2048;
  }

  void reset() { bound_ = kFirst; }

 private:
  static constexpr std::chrono::milliseconds kFirst{250};
  static constexpr std::chrono::milliseconds kLongest{5000};

  std::chrono::milliseconds bound_ = kFirst;
};

}  // namespace penstock
