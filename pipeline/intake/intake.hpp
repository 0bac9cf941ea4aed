#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "pipeline/device/doorbell.hpp"
#include "pipeline/intake/mailbox.hpp"
#include "pipeline/intake/sink_view.hpp"
#include "pipeline/plan/pipeline_plan.hpp"

namespace penstock {

class SourcePort;

/// A pipeline's entrance: the sources that it has, and how they get the attention of its threads.
class Intake {
 public:
  using Sources = std::vector<std::shared_ptr<SourcePort>>;

  /// All three must outlive it.
  Intake(const PipelinePlan& its_plan, SinkView& its_sinks, Doorbell& dispatcher)
      : plan(its_plan), sinks(its_sinks), dispatcher_bell(dispatcher) {}
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake() { mailbox->close(); }

  // Any thread. Sources come and go seldom, so these take a lock.
  /// Keeps the source, and gives it a home lane.
  void add(const std::shared_ptr<SourcePort>& source);
  void remove(const SourcePort& source);
  Sources sources() const;

  /// Tells the dispatcher of a source whose ring has just become listed.
  void list(SourcePort& source);
  /// The dispatcher: those sources, the latest first, linked through `SourcePort::Scheduled`.
  SourcePort* take_listed() {
    if (!listed_.load(std::memory_order_relaxed)) return nullptr;
    return listed_.exchange(nullptr, std::memory_order_acquire);
  }
  /// Asks the dispatcher to let go of listed rings that have been emptied or parked, which no job
  /// may come by to notice.
  void ask_for_sweep() {
    wants_sweep = true;
    dispatcher_bell.ring();
  }

  /// Tells the delivery thread of a source that has a note.
  void watch(std::shared_ptr<SourcePort> source);
  /// The delivery thread: appends those sources, and returns whether there were any.
  bool take_watched(Sources& sources);

  const PipelinePlan& plan;
  SinkView& sinks;
  Doorbell& dispatcher_bell;

  std::atomic<bool> paused{false};
  /// At the end of a drain: neither a pause nor a full sink holds anything back.
  std::atomic<bool> flushing{false};
  std::atomic<bool> wants_sweep{false};
  /// A source whose host stages were behind has caught up.
  std::atomic<bool> has_caught_up{false};
  /// When a job was last launched, to within a few milliseconds.
  std::atomic<std::int64_t> active_ns{0};

  alignas(64) std::atomic<std::uint64_t> host_copied_bytes{0};
  Doorbell delivery_bell;
  const std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>(delivery_bell);

 private:
  void forewarn_after_quiet();

  alignas(64) std::atomic<SourcePort*> listed_{nullptr};  ///< A stack, emptied whole.

  alignas(64) mutable std::mutex mutex_;
  std::unordered_map<const SourcePort*, std::shared_ptr<SourcePort>> sources_;
  Sources watched_;
  std::atomic<bool> has_watched_{false};
  std::uint32_t added_ = 0;
};

}  // namespace penstock
