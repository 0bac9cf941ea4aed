#pragma once

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

namespace penstock {

/// The pauses between a source's tries. Their bound doubles, and each is from half of it to all of
/// it, so that cameras that fell together do not return together.
class BackOff {
 public:
  std::chrono::milliseconds next() {
    const auto bound = std::exchange(bound_, std::min(2 * bound_, kLongest));
    std::random_device random;
    return bound / 2 + bound * (random() % 1024) / 2048;
  }

  void reset() { bound_ = kFirst; }

 private:
  static constexpr std::chrono::milliseconds kFirst{250};
  static constexpr std::chrono::milliseconds kLongest{5000};

  std::chrono::milliseconds bound_ = kFirst;
};

}  // namespace penstock
