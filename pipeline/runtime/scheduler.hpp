#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/runtime/lane.hpp"
#include "pipeline/runtime/source_queue.hpp"

namespace penstock {

/// Decides what one pipeline's lanes run next. Once made, it belongs to the dispatcher, so its
/// queues need no locks and a steal costs no more than any other job.
class Scheduler {
 public:
  explicit Scheduler(Core& core);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Waits for the lanes, which may be waiting for each other.
  ~Scheduler();

  /// Moves on the lanes whose segment is done. Returns whether there were any.
  bool complete();

  /// Starts one job if a lane is free and an item waits. Returns whether to try again at once.
  /// With `yield_link`, the job is kept short, since the copy engine knows no priority.
  bool dispatch(bool yield_link);

  /// Now and then: looks for faults, which never complete, and lets the timeline move on.
  /// Returns the age of the oldest job in flight.
  std::int64_t tend(std::int64_t now_ns);

  /// After a fault: the jobs in flight, and all later ones, are lost.
  void abandon();

  Priority priority() const { return core_.options.priority; }
  bool has_jobs_in_flight() const { return busy_lanes_ > 0; }
  /// Sources behind a full sink are looked at again by the clock, not by a doorbell.
  bool holds_sources() const { return !held_.empty(); }
  std::int64_t last_copy_ns() const { return last_copy_ns_; }

 private:
  struct Place {
    std::unique_ptr<Lane> lane;
    SourceQueue ready;  ///< The listed sources whose home this is.
    std::int64_t launched_ns = 0;
    std::int64_t launched_before_ns = 0;
  };

  struct Choice {
    std::uint32_t lane;
    std::uint32_t queue;
  };

  void collect();
  void queue_at_home(SourcePort& source);
  bool a_sink_is_full() const;
  Choice choose() const;
  void fill(Job& job, SourceQueue& queue, std::size_t max_bytes);
  void look_ahead();
  void link(Job& job);
  void launch(Job& job);
  void hand_over(Job& job);

  Core& core_;
  std::vector<Place> places_;
  bool has_state_ = false;
  std::vector<int> gated_stages_;

  std::uint32_t busy_lanes_ = 0;
  std::uint32_t ready_sources_ = 0;
  SourceQueue held_;
  std::optional<std::int64_t> waiting_since_ns_;  ///< Set while an item waits and may run.
  Job* next_job_ = nullptr;
  std::vector<Lane*> earlier_;
  std::uint64_t serial_ = 0;
  std::int64_t checked_ns_ = 0;
  std::int64_t last_timed_ns_ = 0;
  std::int64_t last_copy_ns_ = 0;
  bool abandoned_ = false;
};

}  // namespace penstock
