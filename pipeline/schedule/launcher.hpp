#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <thread>

#include "pipeline/schedule/program.hpp"

namespace penstock {

/// A thread that enqueues the end of a lane's program. A stage that cannot be captured may take
/// milliseconds over that, or wait for its stream, which the dispatcher must not.
class Launcher {
 public:
  using Steps = std::span<const Program::Step>;

  Launcher(Device& device, std::function<void(Steps)> enqueue);

  /// Once the steps before have completed on the device.
  void hand_over(Steps steps);
  /// Until all that was handed over is enqueued, or has failed.
  void wait();
  /// Throws what `enqueue` has thrown, after which the job never completes.
  void check();

 private:
  void run(const std::stop_token& stop);

  Device& device_;
  std::function<void(Steps)> enqueue_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Steps steps_;
  bool is_busy_ = false;
  std::exception_ptr fault_;
  std::jthread thread_;
};

}  // namespace penstock
