#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {

/// Wakes one thread. Ringing costs one atomic exchange unless that thread is asleep, and a ring
/// that comes before the wait is not lost.
class alignas(64) Doorbell {
 public:
  void ring() {
    if (state_.exchange(State::rung) == State::asleep) wake();
  }

  /// Says that a ring is about to come. A sleeper wakes now and polls for it briefly, so that the
  /// time a core takes to leave deep sleep passes while the work is still being done.
  void forewarn() {
    if (State asleep = State::asleep; state_.compare_exchange_strong(asleep, State::warned)) wake();
  }

  void wait(std::chrono::nanoseconds limit) {
    if (State quiet = State::quiet; state_.compare_exchange_strong(quiet, State::asleep)) {
      std::unique_lock lock(mutex_);
      awake_.wait_for(lock, limit, [this] { return state_ != State::asleep; });
    }
    if (state_ == State::warned) {
      const std::int64_t until_ns = steady_ns() + kPollNs;
      while (state_ == State::warned && steady_ns() < until_ns) relax();
    }
    state_.exchange(State::quiet);
  }

 private:
  enum class State : std::uint8_t { quiet, rung, asleep, warned };

  static constexpr std::int64_t kPollNs = 500'000;

  void wake() {
    // Taking the lock makes sure that the sleeper has got as far as waiting.
    mutex_.lock();
    mutex_.unlock();
    awake_.notify_one();
  }

  std::atomic<State> state_{State::quiet};
  std::mutex mutex_;
  std::condition_variable awake_;
};

}  // namespace penstock
