#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "pipeline/runtime/reporter.hpp"

namespace penstock {

/// A pipeline's thread behind the device. It puts each source's items back in order, without making
/// one source wait for another's, and sees sources out. It never waits for a sink.
class Delivery {
 public:
  explicit Delivery(Core& core);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery() { stop(); }

  void stop();

  /// Any thread.
  void read(PipelineStats& stats) const;

 private:
  void run(const std::stop_token& stop);
  void follow_sinks();
  /// Whether items must keep their memory until they are delivered.
  bool needs_slots() const;
  bool receive();
  void deliver_pending();
  /// Delivers the runs whose turn it is.
  void deliver(Job& job);
  void recycle(Job& job);
  void tend_notes();
  void tend_announcements();

  Core& core_;
  Router router_;
  Timeline timeline_;
  Reporter reporter_;
  std::vector<Job*> pending_;  ///< By serial.
  std::vector<Job::Run*> due_;
  std::vector<std::shared_ptr<SourcePort>> watched_;  ///< Those with notes.
  std::int64_t logged_loss_ns_ = 0;
  Histogram latency_seconds_{kSecondsBounds};
  const bool is_video_ = core_.graph.source.kind == Kind::video;
  Histogram arrival_latency_seconds_{kSecondsBounds};  ///< Only video is decoded before its ring.
  Histogram batch_size_{kBatchBounds};
  std::jthread thread_;
};

}  // namespace penstock
