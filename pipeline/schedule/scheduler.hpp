#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/schedule/job_loop.hpp"
#include "pipeline/schedule/lane.hpp"
#include "pipeline/schedule/source_queue.hpp"

namespace penstock {

/// Decides what one pipeline's lanes run next. Once made, it belongs to the dispatcher, so its
/// queues need no locks and a steal costs no more than any other job.
class Scheduler {
 public:
  /// The arguments must outlive it.
  Scheduler(Intake& intake, JobLoop& jobs, Submitter& submitter);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Waits for the lanes, which may be waiting for each other.
  ~Scheduler();

  /// Moves on the lanes whose segment is done. Returns whether there were any.
  bool complete(std::int64_t now_ns);

  /// What all pipelines together make of the device.
  struct Traffic {
    bool yield_link = false;  ///< Keep the job short, since the copy engine knows no priority.
    bool is_idle = false;     ///< No job is in flight.
  };

  /// Starts one job if a lane is free and an item waits. Returns whether to try again at once.
  bool dispatch(std::int64_t now_ns, Traffic traffic);

  /// Now and then: looks for faults, which never complete, and lets the timeline move on.
  /// Returns the age of the oldest job in flight.
  std::int64_t tend(std::int64_t now_ns);

  /// After a fault: the jobs in flight, and all later ones, are lost.
  void abandon();

  Priority priority() const { return plan_.options.priority; }
  bool has_jobs_in_flight() const { return busy_ != 0; }
  /// Sources behind a full sink are looked at again by the clock, not by a doorbell.
  bool holds_sources() const { return !held_.empty(); }
  /// Any thread.
  const LaunchCounts& counts() const { return counts_; }
  std::int64_t last_copy_ns() const { return last_copy_ns_; }

 private:
  /// A bit for each lane.
  using LaneSet = std::uint32_t;

  struct Place {
    std::unique_ptr<Lane> lane;
    SourceQueue ready;  ///< The listed sources whose home this is.
    std::uint64_t last_job = 0;
    std::int64_t launched_ns = 0;
    std::int64_t launched_before_ns = 0;
  };

  struct Choice {
    std::uint32_t lane;
    std::uint32_t queue;
  };

  void collect();
  void queue_at_home(SourcePort& source);
  void note_front(std::uint32_t place);
  bool can_start() const { return waiting_since_ns_ && busy_ != all_lanes_; }
  bool a_sink_is_full() const;
  void sweep();
  Choice choose(LaneSet free) const;
  void fill(Job& job, SourceQueue& queue, std::size_t max_bytes);
  void collect_jobs();
  Job* take_spare_job();
  void look_ahead(std::uint32_t taken_lane);
  void link(Job& job);
  void launch(Job& job);
  void hand_over(Job& job);

  const PipelinePlan& plan_;
  Intake& intake_;
  JobLoop& jobs_;
  LaunchCounts counts_;
  std::vector<Place> places_;
  bool has_state_ = false;
  std::vector<int> gated_stages_;

  // What each job asks of all lanes lies together, since a launch leaves little in the cache.
  LaneSet all_lanes_;
  LaneSet busy_ = 0;
  LaneSet with_ready_ = 0;
  /// For lanes with ready sources: the job during which the first of them was queued.
  std::array<std::uint64_t, kMaxLanes> ready_since_{};
  std::array<Lane::Awaited, kMaxLanes> awaited_{};
  std::int64_t looked_ns_ = 0;
  std::uint32_t ready_sources_ = 0;
  SourceQueue held_;                              ///< By a full sink.
  SourceQueue behind_;                            ///< By their own host stages.
  std::optional<std::int64_t> waiting_since_ns_;  ///< Set while an item waits and may run.
  Job* next_job_ = nullptr;
  std::vector<Job*> spare_jobs_;
  std::vector<Lane*> earlier_;
  std::uint64_t serial_ = 0;
  std::int64_t checked_ns_ = 0;
  std::int64_t last_timed_ns_ = 0;
  std::int64_t last_copy_ns_ = 0;
  bool abandoned_ = false;
};

}  // namespace penstock
