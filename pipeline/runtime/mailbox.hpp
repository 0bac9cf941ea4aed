#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "pipeline/api/data.hpp"
#include "pipeline/device/doorbell.hpp"

namespace penstock {

class SourcePort;

/// What any thread may ask of a delivery thread about a source. The sources share it with their
/// pipeline, since they may be asked after it has gone.
class Mailbox {
 public:
  struct Announcement {
    std::shared_ptr<SourcePort> source;
    DataWriter data;
  };

  explicit Mailbox(Doorbell& delivery) : bell_(&delivery) {}

  /// False once closed.
  bool post(Announcement announcement) {
    const std::lock_guard lock(mutex_);
    if (!bell_) return false;
    posted_.push_back(std::move(announcement));
    ++unsettled_;
    bell_->ring();
    return true;
  }

  std::vector<Announcement> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(posted_, {});
  }
  /// So many of those taken are now with the sinks.
  void settle(std::size_t count) { unsettled_ -= count; }
  bool is_settled() const { return unsettled_ == 0; }

  void close() {
    const std::lock_guard lock(mutex_);
    bell_ = nullptr;
    posted_.clear();
  }

  /// How many sources owe a snapshot.
  std::atomic<int> snapshots{0};

 private:
  std::mutex mutex_;
  Doorbell* bell_;
  std::vector<Announcement> posted_;
  std::atomic<std::size_t> unsettled_{0};
};

}  // namespace penstock
