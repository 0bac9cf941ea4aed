#include "pipeline/schedule/launcher.hpp"

#include <utility>

#include "pipeline/device/thread.hpp"

namespace penstock {

Launcher::Launcher(Device& device, std::function<void(Steps)> enqueue)
    : device_(device),
      enqueue_(std::move(enqueue)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Launcher::hand_over(Steps steps) {
  {
    const std::lock_guard lock(mutex_);
    steps_ = steps;
  }
  changed_.notify_all();
}

void Launcher::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return steps_.empty() && !is_busy_; });
}

void Launcher::check() {
  const std::lock_guard lock(mutex_);
  if (fault_) std::rethrow_exception(fault_);
}

void Launcher::run(const std::stop_token& stop) {
  name_this_thread("launcher");
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !steps_.empty(); })) {
    const Steps steps = std::exchange(steps_, {});
    is_busy_ = true;
    lock.unlock();
    std::exception_ptr fault;
    try {
      device_.enter();
      enqueue_(steps);
    } catch (const std::exception&) {
      fault = std::current_exception();
    }
    lock.lock();
    if (fault) fault_ = fault;
    is_busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace penstock
