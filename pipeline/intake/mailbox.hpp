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

class Handover;
class SourcePort;

/// What any thread may ask of a delivery thread about a source. The sources share it with their
/// pipeline, since they may be asked after it has gone.
class Mailbox {
 public:
  /// To carry out `handover` if that is set, and otherwise to give `data` as a `health` record.
  struct Request {
    std::shared_ptr<SourcePort> source;
    DataWriter data;
    std::shared_ptr<Handover> handover;
  };

  explicit Mailbox(Doorbell& delivery) : bell_(&delivery) {}

  /// False once closed.
  bool post(Request request) {
    const std::lock_guard lock(mutex_);
    if (!bell_) return false;
    posted_.push_back(std::move(request));
    ++unsettled_;
    bell_->ring();
    return true;
  }

  std::vector<Request> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(posted_, {});
  }
  /// So many of those taken have been dealt with.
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
  std::vector<Request> posted_;
  std::atomic<std::size_t> unsettled_{0};
};

}  // namespace penstock
