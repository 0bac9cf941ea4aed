#pragma once

#include <memory>
#include <vector>

#include "pipeline/api/sink.hpp"

namespace penstock {

/// What the threads before the delivery thread need of a pipeline's sinks.
class SinkView {
 public:
  using PacketTakers = std::shared_ptr<const std::vector<std::shared_ptr<TakesPackets>>>;

  virtual ~SinkView() = default;

  // The sources' threads.
  virtual bool wants_packets() const = 0;
  /// The list keeps its sinks alive.
  virtual PacketTakers packet_takers() const = 0;
  /// Wakes the sinks' threads, since records are about to come.
  virtual void forewarn() const = 0;

  /// The dispatcher: whether a sink is so full that sources which block must wait. It is asked now
  /// and then even if no source waits, so that sinks which have gone are let go of.
  virtual bool holds_back() = 0;
};

}  // namespace penstock
