#pragma once

#include <condition_variable>
#include <mutex>

namespace penstock {

/// Lets a few threads through at a time. It is locked like a mutex. The standard semaphore of
/// g++ 12 can miss a wake-up.
class Turns {
 public:
  explicit Turns(int count) : free_(count) {}

  void lock() {
    std::unique_lock guard(mutex_);
    freed_.wait(guard, [this] { return free_ > 0; });
    --free_;
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++free_;
    freed_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int free_;
};

}  // namespace penstock
