#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "pipeline/runtime/options.hpp"

namespace penstock {

class SinkRunner;

/// A sink, and what it reads for now.
struct Feed {
  std::shared_ptr<SinkRunner> sink;
  decltype(SinkOptions::inputs) inputs;
  decltype(SinkOptions::accept) accept;
};

/// The sinks of one pipeline, which change while it runs. Its threads each keep the list that they
/// last took, and compare versions, so the steady state takes no lock.
class Feeds {
 public:
  using List = std::shared_ptr<const std::vector<Feed>>;

  struct Taken {
    List list = std::make_shared<std::vector<Feed>>();
    std::uint64_t version = 0;
  };

  void set(std::vector<Feed> feeds);

  bool is_newer_than(const Taken& taken) const {
    return version_.load(std::memory_order_acquire) != taken.version;
  }
  Taken take() const;
  /// For the one who submits records: no sink in the list closes before `unsubscribe`.
  Taken subscribe() const;
  static void unsubscribe(const Taken& taken);

  bool wants_packets() const { return wants_packets_.load(std::memory_order_relaxed); }

 private:
  /// On a line that seldom changes, since a dispatcher reads it for every job.
  alignas(64) std::atomic<std::uint64_t> version_{0};
  std::atomic<bool> wants_packets_{false};
  alignas(64) mutable std::mutex mutex_;
  Taken current_;
};

}  // namespace penstock
