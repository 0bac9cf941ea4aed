#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/schedule/job_table.hpp"
#include "pipeline/schedule/launcher.hpp"
#include "pipeline/schedule/program.hpp"
#include "pipeline/schedule/submitter.hpp"

namespace penstock {

/// A stream with its own buffers and graphs. It carries one job at a time, segment by segment.
/// Once made, it belongs to the dispatcher, which lends the stream and the job to the launcher.
class Lane {
 public:
  /// Captures every program and runs it once with no items, so that nothing loads lazily later.
  /// The arguments must outlive it. A lane of the CPU device rings `bell` when a segment is done.
  Lane(const PipelinePlan& plan, Submitter& submitter, Doorbell& bell, LaunchCounts& counts);

  /// Grows the input buffer for a frame that is larger than a whole job may be, such as one of 8K.
  /// Throws `OutOfMemory`.
  void make_room(const Job& job);

  /// Enqueues the uploads and the first segment. `earlier` are the lanes that still have the
  /// previous items of some of its sources.
  void start(Job& job, std::span<Lane* const> earlier);

  /// Tells when the segment enqueued last is done.
  struct Awaited {
    std::uint32_t* flag = nullptr;
    std::uint32_t ticket = 0;

    bool has_come() const {
      return std::atomic_ref(*flag).load(std::memory_order_acquire) == ticket;
    }
  };
  Awaited awaited() const { return {&completion_.ticket, ticket_}; }

  /// A hint that `start` comes soon. The device was the last to read what that writes.
  void expect_job() const {
    claim_lines(memory_.host_table.data(), 256);
    claim_lines(memory_.gather_list.data());
  }

  /// After a segment: enqueues its next pass or the next segment that has any rows, or returns
  /// false if there is none.
  bool advance();

  Job* job() const { return job_; }
  Job& release() { return *std::exchange(job_, nullptr); }

  /// Whether the job `serial` may not yet be through its stateful stages here.
  bool holds_state_of(std::uint64_t serial) const {
    return job_ && job_->serial == serial && segment_ == 0 && !awaited().has_come();
  }

  /// Whether the current job has gone through the copy engine, or would have beside another job.
  bool needs_copy_engine() const { return is_wide_ || !copies_.empty(); }

  // As a `Stream`'s, for all that the lane has been given.
  void check();
  void synchronize();

 private:
  struct Bucket {
    TableLayout layout;
    std::vector<StageLaunch> stages;
    /// By form: `split` only where there is state, and `wide` only for uploading one row.
    std::array<Program, Program::kForms> programs;

    const Program& in(Program::Form form) const {
      return programs.at(static_cast<std::size_t>(form));
    }
  };

  void capture_segment(std::size_t segment);
  void warm_up(const Bucket& bucket, const Program& program);
  bool goes_wide(const Bucket& bucket) const;
  void place_inputs(std::uint32_t max_items);
  const Bucket& bucket_for(std::uint32_t rows) const;
  void run(const Program& program, std::span<Lane* const> earlier);
  void enqueue(Launcher::Steps steps, std::span<Lane* const> earlier);
  void enqueue_uncaptured(const Program::Step& step);
  Event& event_after(int stage);
  void read_spans();

  const PipelinePlan& plan_;
  Submitter& submitter_;
  LaunchCounts& counts_;
  LaneMemory memory_;
  Completion& completion_;
  JobTable table_;
  Block inputs_;
  std::vector<Copy> copies_;
  std::unique_ptr<Stream> stream_;
  std::vector<std::unique_ptr<Event>> events_;  ///< By stage; for the stateful ones.
  std::vector<std::vector<Bucket>> buckets_;    ///< By segment, then by log2 of the rows.

  Job* job_ = nullptr;
  std::size_t segment_ = 0;
  JobTable::Chosen chosen_;  ///< What that was last enqueued over.
  const Program* program_ = nullptr;
  bool is_wide_ = false;
  std::uint32_t ticket_ = 0;
  std::uint64_t recorded_stages_ = 0;  ///< A bit for each event recorded for the current job.

  /// Only if a program has steps for it. It uses the members above, so it ends first.
  std::unique_ptr<Launcher> launcher_;
};

}  // namespace penstock
