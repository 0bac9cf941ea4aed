#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/plan/stats.hpp"

namespace penstock {

/// One thread adds, any reads. That makes adding a plain load and store.
template <class T = std::uint64_t>
class Counter {
 public:
  void add(T amount = 1) {
    value_.store(value_.load(std::memory_order_relaxed) + amount, std::memory_order_release);
  }
  T read() const { return value_.load(std::memory_order_acquire); }

 private:
  std::atomic<T> value_{};
};

/// One thread observes, any reads.
class Histogram {
 public:
  /// `bounds` must outlive it.
  explicit Histogram(std::span<const double> bounds)
      : bounds_(bounds), counts_(bounds.size() + 1) {}

  void observe(double value) {
    counts_[std::ranges::lower_bound(bounds_, value) - bounds_.begin()].add();
    sum_.add(value);
  }

  HistogramStats read() const {
    HistogramStats stats{.bounds = {bounds_.begin(), bounds_.end()}, .sum = sum_.read()};
    for (const auto& count : counts_) stats.counts.push_back(count.read());
    return stats;
  }

 private:
  std::span<const double> bounds_;
  std::vector<Counter<>> counts_;
  Counter<double> sum_;
};

inline constexpr std::array kSecondsBounds{5e-6, 1e-5,  25e-6, 5e-5, 1e-4,  25e-5, 5e-4,
                                           1e-3, 25e-4, 5e-3,  0.01, 0.025, 0.05,  0.1,
                                           0.25, 0.5,   1.0,   2.5,  5.0,   10.0};
inline constexpr std::array kBatchBounds{1.0,  2.0,   4.0,   8.0,   16.0,  32.0,
                                         64.0, 128.0, 256.0, 512.0, 1024.0};

}  // namespace penstock
