#include "pipeline/runtime/core.hpp"

#include <algorithm>
#include <thread>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// About 0.6 ms of a PCIe 5 link: long enough to hide a launch, short enough to wait behind.
constexpr std::size_t kMaxJobBytes = std::size_t{32} << 20;
/// In all the channels of a job. It bounds the lanes' buffers when blocks are long.
constexpr std::uint32_t kMaxJobSamples = 1U << 22;
constexpr std::size_t kMaxSampleBytes = 8;

std::uint32_t default_lanes(bool has_small_jobs, bool on_gpu) {
  if (on_gpu) return has_small_jobs ? 8 : 4;
  return std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
}

std::uint32_t default_batch(bool of_samples, bool on_gpu, bool is_heavy) {
  if (on_gpu) return of_samples ? 256 : is_heavy ? 32 : 16;
  // Batching saves a CPU little, and one job keeps only one core busy.
  return of_samples ? 16 : 2;
}

std::vector<std::size_t> lay_out_results(const StageGraph& graph, std::uint32_t rows) {
  std::vector<std::size_t> offsets{0};
  for (const auto& node : graph.nodes) {
    offsets.push_back(offsets.back() + round_up(node.needs.result_bytes * rows, kMemoryAlign));
  }
  return offsets;
}

}  // namespace

Limits::Limits(const PipelineOptions& options, const StageGraph& graph, bool on_gpu) {
  const Shape& source = graph.source;
  // A stage that is not captured, such as a model, costs much for each job and for each lane.
  const bool is_heavy = on_gpu && std::ranges::any_of(graph.nodes, [](const auto& node) {
                          return !node.needs.capturable;
                        });
  const bool of_samples = source.kind == Kind::samples;
  lanes = options.lanes > 0 ? options.lanes : default_lanes(of_samples && !is_heavy, on_gpu);
  max_batch =
      options.max_batch > 0 ? options.max_batch : default_batch(of_samples, on_gpu, is_heavy);
  max_rows = max_batch;
  max_job_bytes = is_heavy ? 4 * kMaxJobBytes : kMaxJobBytes;
  if (of_samples) {
    max_rows = std::min(std::max(max_batch, kMaxChannels), kMaxJobSamples / source.block);
    max_batch = std::min(max_batch, max_rows);
    max_job_bytes =
        std::min(max_job_bytes, max_rows * round_up(source.block * kMaxSampleBytes, kMemoryAlign));
  }
  // For each lane one in flight, one that waits for its turn and one being delivered; and a few to
  // cover the time that the delivery thread takes to wake.
  jobs = 3 * lanes + 4;
}

Core::Core(PipelineOptions pipeline_options, StageGraph stage_graph, DeviceParts parts,
           Doorbell& dispatcher, Submitter& its_submitter)
    : DeviceParts(std::move(parts)),
      options(std::move(pipeline_options)),
      graph(std::move(stage_graph)),
      on_gpu(device->is_gpu()),
      limits(options, graph, on_gpu),
      result_offsets(lay_out_results(graph, limits.max_rows)),
      start_ns(steady_ns()),
      jobs(limits.jobs),
      submitter(its_submitter),
      dispatcher_bell(dispatcher),
      done_jobs(limits.jobs),
      free_jobs(limits.jobs) {
  for (Job& job : jobs) {
    job.items.reserve(limits.max_batch);
    job.runs.reserve(limits.max_batch);
    job.rows.assign(graph.segments.size(), std::vector<std::uint32_t>(limits.max_batch));
    job.results = pinned->take(result_offsets.back());
    job.spans.reserve(2 * (graph.nodes.size() + graph.segments.size()));
    const auto* items = reinterpret_cast<const std::byte*>(job.items.data());
    job.first_lines = {items,
                       items + 64,
                       items + sizeof(Job::Member) - 1,
                       job.runs.data(),
                       job.rows.data(),
                       job.rows[0].data(),
                       job.spans.data(),
                       &job};
    free_jobs.push(&job);
  }
}

}  // namespace penstock
