#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// The records that a sink was waiting to write when a reload replaced it, on their way to the new
/// one. That is how a person mends a full disk or a wrong address. Both sinks' threads use it.
class Bequest {
 public:
  struct Records {
    std::vector<Record> records;  ///< With no `data`, `frame` or `json_line`.
    std::vector<std::byte> data;
    std::vector<std::shared_ptr<const SourceHandle>> sources;
  };

  /// False if the heir has ended.
  bool add(std::span<const Record> records) {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return false;
    for (const Record& record : records) {
      if (held_.records.empty() || held_.records.back().source != record.source) {
        held_.sources.push_back(record.source->handle.lock());
      }
      held_.records.push_back(record);
      held_.records.back().frame = {};
      held_.records.back().json_line = {};
      const auto bytes = record.data.bytes();
      held_.data.insert(held_.data.end(), bytes.begin(), bytes.end());
    }
    unsettled_ += records.size();
    return true;
  }

  Records take(bool closes) {
    const std::lock_guard lock(mutex_);
    is_closed_ = closes;
    return std::exchange(held_, {});
  }

  /// Those that were added, until the heir counts them as its own.
  std::uint64_t unsettled() const { return unsettled_; }
  void settle(std::uint64_t records) { unsettled_ -= records; }

 private:
  std::mutex mutex_;
  Records held_;
  bool is_closed_ = false;
  std::atomic<std::uint64_t> unsettled_ = 0;
};

}  // namespace penstock
