#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "pipeline/device/doorbell.hpp"
#include "pipeline/schedule/scheduler.hpp"
#include "pipeline/schedule/submitter.hpp"

namespace penstock {

/// The one thread that starts a device's jobs. It polls a GPU while jobs are in flight, since that
/// sees a completion some 13 µs sooner than a callback does, and sleeps otherwise.
class Dispatcher {
 public:
  Dispatcher(Device& device, const RuntimeOptions& options);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher() { stop(); }

  /// The scheduler must last until `remove` has returned, or `stop`.
  void add(Scheduler& scheduler);
  void remove(Scheduler& scheduler);
  void stop();

  Doorbell& bell() { return bell_; }
  Submitter& submitter() { return submitter_; }
  /// Any thread. Empty if all is well.
  std::string trouble() const;

 private:
  void run(const std::stop_token& stop);
  void adopt_changes();
  bool take_turns(std::int64_t now_ns);
  void tend(std::int64_t now_ns);
  void fail(const std::string& fault);

  Device& device_;
  std::function<void(const std::string&)> on_fault_;
  Doorbell bell_;
  Submitter submitter_;
  std::vector<Scheduler*> schedulers_;  ///< The most urgent first.
  std::int64_t tended_ns_ = 0;
  /// The last time that the device is known to have been answering.
  std::atomic<std::int64_t> answered_ns_;

  mutable std::mutex mutex_;
  std::vector<Scheduler*> wanted_;
  std::atomic<bool> has_changed_{false};
  std::string fault_;

  std::jthread thread_;
};

}  // namespace penstock
