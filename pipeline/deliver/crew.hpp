#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "pipeline/device/doorbell.hpp"

namespace penstock {

/// A few threads that help one owner through numbered tasks. The owner works too, so it never waits
/// for a helper to wake.
class Crew {
 public:
  /// `task` is called with each number, on any of the threads, and must not throw.
  Crew(std::uint32_t helpers, std::uint32_t most_tasks, std::function<void(std::uint32_t)> task);

  /// Has the tasks from 0 up to `count` done. The owner calls `then` for each of them in order, as
  /// soon as that one is over.
  template <class Then>
  void share(std::uint32_t count, Then then) {
    begin(count);
    for (std::uint32_t number = 0; number < count; ++number) {
      wait_for(number);
      then(number);
    }
  }

 private:
  struct alignas(64) Flag {
    std::atomic<bool> is_done{false};
  };

  void begin(std::uint32_t count);
  void wait_for(std::uint32_t number);
  /// False if every task has been taken.
  bool take_one();
  void help(Doorbell& bell, const std::stop_token& stop);

  const std::function<void(std::uint32_t)> task_;
  std::vector<Flag> flags_;
  std::deque<Doorbell> bells_;
  /// `count_` is read only by whoever has just taken a task, which keeps that round from ending.
  alignas(64) std::atomic<std::uint32_t> untaken_{0};
  std::uint32_t count_ = 0;
  alignas(64) std::vector<std::jthread> helpers_;
};

}  // namespace penstock
