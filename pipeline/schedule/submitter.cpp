#include "pipeline/schedule/submitter.hpp"

#include <utility>

#include "pipeline/device/thread.hpp"

namespace penstock {
namespace {

/// On average between launches. A job costs the dispatcher 3 to 5 µs, so at longer intervals it
/// keeps up alone, and a second polling core would buy nothing.
constexpr std::int64_t kBusyIntervalNs = 10'000;

/// For a thread that is about to change it, unless it has lost its core, perhaps to this one.
template <class Condition>
void poll_until(Condition is_met) {
  constexpr int kTurnsPerYield = 1024;
  for (int turn = 1; !is_met(); ++turn) {
    turn % kTurnsPerYield == 0 ? std::this_thread::yield() : relax();
  }
}

}  // namespace

Submitter::Submitter(Device& device, Apart apart)
    : device_(device),
      apart_(apart),
      state_(apart == Apart::always ? State::polling : State::asleep) {
  if (apart != Apart::never) thread_ = std::jthread([this] { run(); });
}

void Submitter::launch(Stream& stream, Graph& graph) {
  ++launches_;
  if (state_.load(std::memory_order_relaxed) == State::asleep) return stream.launch(graph);
  Slot& slot = slots_[queued_++ % kSlots];
  poll_until([&] { return !slot.graph.load(std::memory_order_acquire); });
  slot.stream = &stream;
  slot.graph.store(&graph, std::memory_order_release);
}

void Submitter::wait() const {
  const Slot& last = slots_[(queued_ - 1) % kSlots];
  poll_until([&] { return !last.graph.load(std::memory_order_acquire); });
}

void Submitter::tend(std::int64_t now_ns) {
  const std::int64_t elapsed_ns = now_ns - std::exchange(tended_ns_, now_ns);
  const bool is_busy = std::exchange(launches_, 0) * kBusyIntervalNs > elapsed_ns;
  // A single burst would be over before the thread has woken.
  const bool stays_busy = std::exchange(was_busy_, is_busy) && is_busy;
  if (apart_ == Apart::when_busy) enter(stays_busy ? State::polling : State::asleep);
  const std::lock_guard lock(mutex_);
  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
}

void Submitter::enter(State state) {
  if (state == state_) return;
  wait();
  state_ = state;
  bell_.ring();
}

void Submitter::run() {
  name_this_thread("submitter");
  for (std::uint64_t launched = 0; state_ != State::ending;) {
    Slot& slot = slots_[launched % kSlots];
    Graph* graph = nullptr;
    poll_until([&] {
      graph = slot.graph.load(std::memory_order_acquire);
      return graph || state_ != State::polling;
    });
    if (!graph) {
      bell_.wait(std::chrono::seconds(1));
      continue;
    }
    __builtin_prefetch(&slots_[(launched + 1) % kSlots]);
    try {
      if (launched++ == 0) device_.enter();
      slot.stream->launch(*graph);
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      if (!fault_) fault_ = std::current_exception();
    }
    slot.graph.store(nullptr, std::memory_order_release);
  }
}

}  // namespace penstock
