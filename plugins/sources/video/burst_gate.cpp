#include "plugins/sources/video/burst_gate.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock::gst {
namespace {

/// As many as a ring of the default size takes, even if no job has begun.
constexpr int kMaxHeld = 4;
constexpr std::int64_t kMaxAllowanceNs = kNsPerSecond / 2;
/// The allowance grows by this part of the time.
constexpr std::int64_t kRefillDivisor = 10;

}  // namespace

void BurstGate::wait(const std::stop_token& stop) {
  const std::int64_t start_ns = steady_ns();
  const std::int64_t refill_ns =
      (start_ns - std::exchange(refilled_ns_, start_ns)) / kRefillDivisor;
  allowance_ns_ = std::min(allowance_ns_ + refill_ns, kMaxAllowanceNs);
  std::int64_t waited_ns = 0;
  // It polls, so that giving a slot back need not take a lock.
  while (*held_ >= kMaxHeld && waited_ns < allowance_ns_ && !stop.stop_requested()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    waited_ns = steady_ns() - start_ns;
  }
  allowance_ns_ -= waited_ns;
}

}  // namespace penstock::gst
