#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "pipeline/device/doorbell.hpp"
#include "pipeline/memory/arena.hpp"
#include "pipeline/runtime/feeds.hpp"
#include "pipeline/runtime/handoff.hpp"
#include "pipeline/runtime/job.hpp"
#include "pipeline/runtime/mailbox.hpp"
#include "pipeline/runtime/options.hpp"
#include "pipeline/runtime/stage_graph.hpp"
#include "pipeline/timeline/counters.hpp"

namespace penstock {

class SourcePort;
class Submitter;

/// A device with what its pipelines share.
struct DeviceParts {
  std::shared_ptr<Device> device;
  std::shared_ptr<Arena> pinned;
  std::shared_ptr<Arena> memory;
  std::shared_ptr<Budget> memory_budget;
  std::shared_ptr<PictureMemory> pictures;
};

/// A pipeline's options with the defaults worked out.
struct Limits {
  Limits(const PipelineOptions& options, const StageGraph& graph, bool on_gpu);

  std::uint32_t lanes;
  std::uint32_t max_batch;
  std::uint32_t max_rows;
  std::size_t max_job_bytes;
  std::uint32_t jobs;
};

/// What one pipeline's threads share: first what is fixed, then the ways from one to another.
struct Core : DeviceParts {
  Core(PipelineOptions pipeline_options, StageGraph stage_graph, DeviceParts parts,
       Doorbell& dispatcher, Submitter& its_submitter);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() { mailbox->close(); }

  /// Where an item's result lies in a job, once its segment has run over it.
  const std::byte* result_of(const Job& job, int stage, std::uint32_t row) const {
    return job.results.data() + result_offsets[stage] + row * graph.node(stage).needs.result_bytes;
  }

  const PipelineOptions options;
  const StageGraph graph;
  const bool on_gpu;
  const Limits limits;
  /// By stage, and the total last. The same in a lane's device buffer and in a job's pinned one.
  const std::vector<std::size_t> result_offsets;
  const std::int64_t start_ns;
  std::vector<Job> jobs;
  Submitter& submitter;  ///< The dispatcher's.

  std::atomic<bool> paused{false};
  /// At the end of a drain: neither a pause nor a full sink holds anything back.
  std::atomic<bool> flushing{false};
  /// A listed ring has been emptied, which no job may come by to notice.
  std::atomic<bool> has_discarded{false};
  Feeds feeds;

  /// When a job was last launched, to within a few milliseconds.
  std::atomic<std::int64_t> active_ns{0};

  // Sources to the dispatcher.
  Doorbell& dispatcher_bell;
  alignas(64) std::atomic<SourcePort*> newly_listed{nullptr};  ///< A stack, emptied whole.
  alignas(64) std::atomic<std::uint64_t> host_copied_bytes{0};

  // The dispatcher to the delivery thread, and back.
  Doorbell delivery_bell;
  const std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>(delivery_bell);
  Handoff<Job> done_jobs;
  Handoff<Job> free_jobs;
  /// No job that is not yet in `done_jobs` accounts for any time before this.
  alignas(64) std::atomic<std::int64_t> settled_ns{0};

  // The dispatcher's counters.
  alignas(64) Counter<> graph_launches;
  Counter<> graph_captures;
  Counter<> steals;
  Counter<> uploaded_bytes;
  Counter<> downloaded_bytes;

  // Attach, detach and health: rare, so under a lock.
  alignas(64) mutable std::mutex sources_mutex;
  std::unordered_map<const SourcePort*, std::shared_ptr<SourcePort>> sources;
  std::vector<std::shared_ptr<SourcePort>> with_notes;
  std::atomic<bool> has_notes{false};
  std::uint32_t attached = 0;
};

}  // namespace penstock
