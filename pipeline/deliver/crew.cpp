#include "pipeline/deliver/crew.hpp"

namespace penstock {
namespace {

/// Under load the next round comes within this time, and waking a helper takes a system call.
constexpr std::int64_t kLingerNs = 200'000;

}  // namespace

Crew::Crew(std::uint32_t helpers, std::uint32_t most_tasks, std::function<void(std::uint32_t)> task)
    : task_(std::move(task)), flags_(most_tasks), bells_(helpers) {
  for (Doorbell& bell : bells_) {
    helpers_.emplace_back([this, &bell](const std::stop_token& stop) { help(bell, stop); });
  }
}

void Crew::begin(std::uint32_t count) {
  count_ = count;
  untaken_.store(count, std::memory_order_release);
  for (Doorbell& bell : bells_) bell.ring();
}

void Crew::wait_for(std::uint32_t number) {
  std::atomic<bool>& is_done = flags_[number].is_done;
  while (!is_done.load(std::memory_order_acquire)) {
    // The helper that has it may be waiting for this very core.
    if (!take_one()) std::this_thread::yield();
  }
  is_done.store(false, std::memory_order_relaxed);
}

bool Crew::take_one() {
  std::uint32_t left = untaken_.load(std::memory_order_relaxed);
  do {
    if (left == 0) return false;
  } while (!untaken_.compare_exchange_weak(left, left - 1, std::memory_order_acquire,
                                           std::memory_order_relaxed));
  const std::uint32_t number = count_ - left;
  task_(number);
  flags_[number].is_done.store(true, std::memory_order_release);
  return true;
}

void Crew::help(Doorbell& bell, const std::stop_token& stop) {
  name_this_thread("records");
  const std::stop_callback wake(stop, [&bell] { bell.ring(); });
  for (std::int64_t worked_ns = 0; !stop.stop_requested();) {
    if (take_one()) {
      worked_ns = steady_ns();
    } else if (steady_ns() - worked_ns < kLingerNs) {
      relax();
    } else {
      bell.wait(std::chrono::hours(1));
    }
  }
}

}  // namespace penstock
