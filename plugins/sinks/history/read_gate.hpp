#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace penstock::history {

/// Lets the writer keep new readers waiting for a moment. It does so until the file has been made,
/// and when reads have overlapped for so long that the write-ahead log could never start again.
/// The writer itself never waits. Any thread may call these.
class ReadGate {
 public:
  void set_open(bool is_open) {
    const std::lock_guard lock(mutex_);
    is_open_ = is_open;
    if (is_open) opened_.notify_all();
  }

  /// The wait is bounded, since a reader in another process may be what holds the log.
  void pass() const {
    std::unique_lock lock(mutex_);
    opened_.wait_for(lock, std::chrono::seconds(2), [this] { return is_open_; });
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable opened_;
  bool is_open_ = false;
};

}  // namespace penstock::history
