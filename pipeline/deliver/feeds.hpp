#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "pipeline/intake/sink_view.hpp"
#include "pipeline/plan/options.hpp"

namespace penstock {

class SinkRunner;

/// A sink, and what it reads for now.
struct SinkFeed {
  std::shared_ptr<SinkRunner> sink;
  decltype(SinkOptions::inputs) inputs;
  decltype(SinkOptions::accept) accept;
};

/// The sinks of one pipeline, which change while it runs. Its threads each keep the list that they
/// last took, and compare versions, so the steady state takes no lock.
class Feeds final : public SinkView {
 public:
  using List = std::shared_ptr<const std::vector<SinkFeed>>;

  struct Taken {
    List list = std::make_shared<std::vector<SinkFeed>>();
    std::uint64_t version = 0;
  };

  void set(std::vector<SinkFeed> feeds);

  bool is_newer_than(const Taken& taken) const {
    return version_.load(std::memory_order_acquire) != taken.version;
  }
  Taken take() const;
  /// For the one who submits records: no sink in the list closes before `unsubscribe`.
  Taken subscribe() const;
  static void unsubscribe(const Taken& taken);

  bool wants_packets() const override { return wants_packets_.load(std::memory_order_relaxed); }
  PacketTakers packet_takers() const override;
  void forewarn() const override;
  bool holds_back() override;

 private:
  /// On a line that seldom changes, since a dispatcher reads it for every job.
  alignas(64) std::atomic<std::uint64_t> version_{0};
  std::atomic<bool> wants_packets_{false};
  alignas(64) mutable std::mutex mutex_;
  Taken current_;
  PacketTakers packet_takers_ = std::make_shared<std::vector<std::shared_ptr<TakesPackets>>>();
  alignas(64) Taken dispatchers_;
};

}  // namespace penstock
