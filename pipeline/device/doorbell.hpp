#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace penstock {

/// Wakes one thread. Ringing costs one atomic exchange unless that thread is asleep, and a ring
/// that comes before the wait is not lost.
class alignas(64) Doorbell {
 public:
  void ring() {
    if (state_.exchange(State::rung) != State::asleep) return;
    // Taking the lock makes sure that the sleeper has got as far as waiting.
    mutex_.lock();
    mutex_.unlock();
    awake_.notify_one();
  }

  void wait(std::chrono::nanoseconds limit) {
    if (State quiet = State::quiet; state_.compare_exchange_strong(quiet, State::asleep)) {
      std::unique_lock lock(mutex_);
      awake_.wait_for(lock, limit, [this] { return state_ == State::rung; });
    }
    state_.exchange(State::quiet);
  }

 private:
  enum class State : std::uint8_t { quiet, rung, asleep };

  std::atomic<State> state_{State::quiet};
  std::mutex mutex_;
  std::condition_variable awake_;
};

}  // namespace penstock
