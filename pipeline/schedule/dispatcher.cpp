#include "pipeline/schedule/dispatcher.hpp"

#include <sched.h>

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kTendEveryNs = 1'000'000;
/// Polling on for about as long as waking takes costs little, and spares a busy stream that delay.
constexpr std::int64_t kLingerNs = 50'000;
/// While input keeps coming, it only naps. A core that is left to sleep for longer goes cold, and
/// then waking and launching take 140 µs instead of 30. The naps cost 2 to 4% of a core.
constexpr std::int64_t kStayWarmNs = 200'000'000;
constexpr auto kNap = 100us;
/// A pipeline counts as using the copy engine for this long after its last upload.
constexpr std::int64_t kLinkClaimNs = kNsPerSecond;
constexpr std::int64_t kSilentAfterS = 30;

/// A third polling thread, beside this one and a delivery thread, pays only with a core to itself.
Submitter::Apart when_to_submit_apart(const Device& device, const RuntimeOptions& options) {
  constexpr int kLeastCores = 4;
  if (options.always_submits_apart) return Submitter::Apart::always;
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return device.is_gpu() && CPU_COUNT(&cores) >= kLeastCores ? Submitter::Apart::when_busy
                                                             : Submitter::Apart::never;
}

}  // namespace

Dispatcher::Dispatcher(Device& device, const RuntimeOptions& options)
    : device_(device),
      on_fault_(options.on_fault),
      submitter_(device, when_to_submit_apart(device, options)),
      answered_ns_(steady_ns()),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Dispatcher::add(Scheduler& scheduler) {
  const std::lock_guard lock(mutex_);
  wanted_.push_back(&scheduler);
  has_changed_ = true;
  bell_.ring();
}

void Dispatcher::remove(Scheduler& scheduler) {
  {
    const std::lock_guard lock(mutex_);
    std::erase(wanted_, &scheduler);
    has_changed_ = true;
  }
  bell_.ring();
  has_changed_.wait(true);
}

void Dispatcher::stop() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  bell_.ring();
  thread_.join();
}

std::string Dispatcher::trouble() const {
  const std::lock_guard lock(mutex_);
  if (fault_.empty() && steady_ns() - answered_ns_ > kSilentAfterS * kNsPerSecond) {
    return concat(device_.id(), " has not answered for ", kSilentAfterS, " s");
  }
  return fault_;
}

void Dispatcher::run(const std::stop_token& stop) {
  name_this_thread("dispatcher");
  const bool polls = device_.is_gpu();
  std::int64_t worked_ns = 0;
  while (!stop.stop_requested()) {
    try {
      if (has_changed_.load(std::memory_order_relaxed)) adopt_changes();
      const std::int64_t now_ns = steady_ns();
      if (now_ns - tended_ns_ >= kTendEveryNs) tend(now_ns);
      if (take_turns(now_ns)) {
        worked_ns = now_ns;
      } else if (polls && (now_ns - worked_ns < kLingerNs ||
                           std::ranges::any_of(schedulers_, &Scheduler::has_jobs_in_flight))) {
        submitter_.wait();  // In case its thread needs this core.
        relax();
      } else if (polls && now_ns - worked_ns < kStayWarmNs) {
        bell_.wait(kNap);
      } else {
        bell_.wait(std::ranges::any_of(schedulers_, &Scheduler::holds_sources) ? 2ms : 100ms);
      }
    } catch (const std::exception& error) {
      fail(error.what());
    }
  }
  submitter_.stop();
}

void Dispatcher::adopt_changes() {
  submitter_.wait();  // A scheduler that leaves takes its streams with it.
  {
    const std::lock_guard lock(mutex_);
    schedulers_ = wanted_;
    has_changed_ = false;
  }
  has_changed_.notify_all();
  std::ranges::stable_sort(schedulers_, std::greater(), &Scheduler::priority);
  device_.enter();
}

/// Every pipeline may start a job in every round, so none starves. Those above it have a turn
/// again after each such job, so they wait behind one launch at most, or the submitter's few.
bool Dispatcher::take_turns(std::int64_t now_ns) {
  const auto turn = [&](Scheduler& scheduler) {
    const bool yield_link = std::ranges::any_of(schedulers_, [&](const Scheduler* other) {
      return other->priority() > scheduler.priority() &&
             now_ns - other->last_copy_ns() < kLinkClaimNs;
    });
    const bool completed = scheduler.complete(now_ns);
    const bool is_idle = std::ranges::none_of(schedulers_, &Scheduler::has_jobs_in_flight);
    return scheduler.dispatch(now_ns, {.yield_link = yield_link, .is_idle = is_idle}) || completed;
  };
  bool worked = false;
  for (Scheduler* scheduler : schedulers_) {
    if (!turn(*scheduler)) continue;
    worked = true;
    for (Scheduler* above : schedulers_) {
      if (above->priority() > scheduler->priority()) turn(*above);
    }
  }
  return worked;
}

void Dispatcher::tend(std::int64_t now_ns) {
  tended_ns_ = now_ns;
  submitter_.tend(now_ns);
  std::int64_t oldest_ns = 0;
  for (Scheduler* scheduler : schedulers_) oldest_ns = std::max(oldest_ns, scheduler->tend(now_ns));
  answered_ns_.store(now_ns - oldest_ns, std::memory_order_relaxed);
}

void Dispatcher::fail(const std::string& fault) {
  const std::string text = concat(device_.id(), ": ", fault);
  bool is_first = false;
  {
    const std::lock_guard lock(mutex_);
    is_first = fault_.empty();
    if (is_first) fault_ = text;
  }
  if (is_first && on_fault_) on_fault_(text);
  submitter_.wait();
  for (Scheduler* scheduler : schedulers_) scheduler->abandon();
}

}  // namespace penstock
