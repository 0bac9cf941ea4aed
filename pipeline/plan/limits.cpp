#include "pipeline/plan/limits.hpp"

#include <algorithm>
#include <bit>
#include <thread>

namespace penstock {
namespace {

/// About 0.6 ms of a PCIe 5 link: long enough to hide a launch, short enough to wait behind.
constexpr std::size_t kMaxJobBytes = std::size_t{32} << 20;
/// In all the channels of a job. It bounds the lanes' buffers when blocks are long.
constexpr std::uint32_t kMaxJobSamples = 1U << 22;
constexpr std::size_t kMaxSampleBytes = 8;
/// A heavy job has room to upload a whole batch of 1080p.
constexpr std::size_t kHeavyItemBytes = std::size_t{4} << 20;
/// So many small crops fill a large GPU as a batch of frames does.
constexpr std::uint32_t kMaxObjectRows = 256;
/// Below this, batches lose more by shrinking than a pipeline loses with a lane.
constexpr std::uint32_t kLeastGoodBatch = 8;

std::uint32_t default_lanes(bool has_small_jobs, bool on_gpu) {
  if (on_gpu) return has_small_jobs ? 8 : 4;
  return std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
}

std::uint32_t default_batch(bool of_samples, bool on_gpu, bool is_heavy) {
  if (on_gpu) return of_samples ? 256 : is_heavy ? 32 : 16;
  // Batching saves a CPU little, and one job keeps only one core busy.
  return of_samples ? 16 : 2;
}

}  // namespace

Limits::Limits(const PipelineOptions& options, const StageGraph& graph, bool on_gpu,
               std::size_t room_bytes) {
  // A stage such as a model costs much for each job and for each lane.
  const bool is_heavy =
      on_gpu && std::ranges::any_of(graph.nodes, [](const auto& node) {
        return !node.needs.capturable || node.needs.own_bytes > 0 || node.needs.own_lane_bytes > 0;
      });
  const bool of_samples = graph.source.kind == Kind::samples;
  lanes = options.lanes > 0 ? options.lanes : default_lanes(of_samples && !is_heavy, on_gpu);
  max_batch =
      options.max_batch > 0 ? options.max_batch : default_batch(of_samples, on_gpu, is_heavy);
  size_jobs(graph.source, on_gpu, is_heavy);
  while (is_heavy && lanes_bytes(graph) > room_bytes) {
    // A job of samples has room for the channels of one item, however small its batch.
    const bool may_halve = options.max_batch == 0 && max_batch > 1 && !of_samples;
    const bool may_drop = options.lanes == 0 && lanes > 1;
    if (may_halve && (max_batch > kLeastGoodBatch || lanes <= 2 || !may_drop)) {
      max_batch /= 2;
    } else if (may_drop) {
      --lanes;
    } else {
      break;
    }
    size_jobs(graph.source, on_gpu, is_heavy);
  }
  // For each lane one in flight, one that waits for its turn and one being delivered; and a few to
  // cover the time that the delivery thread takes to wake.
  jobs = 3 * lanes + 4;
}

void Limits::size_jobs(const Shape& source, bool on_gpu, bool is_heavy) {
  max_rows = max_batch;
  // On a GPU, each pass's results must start where its copying kernel can, whatever their size.
  const std::size_t rows =
      on_gpu ? round_up(std::size_t{8} * max_batch, kTransferAlign) : std::size_t{4} * max_batch;
  max_object_rows = std::min(static_cast<std::uint32_t>(rows), kMaxObjectRows);
  max_job_bytes = is_heavy ? 4 * kMaxJobBytes : kMaxJobBytes;
  if (source.kind == Kind::samples) {
    max_rows = std::min(std::max(max_batch, kMaxChannels), kMaxJobSamples / source.block);
    max_batch = std::min(max_batch, max_rows);
    max_job_bytes =
        std::min(max_job_bytes, max_rows * round_up(source.block * kMaxSampleBytes, kMemoryAlign));
  } else if (is_heavy) {
    max_job_bytes = std::min(max_job_bytes, max_batch * kHeavyItemBytes);
  }
}

std::size_t Limits::lanes_bytes(const StageGraph& graph) const {
  std::size_t bytes = max_job_bytes;
  for (const StageGraph::Node& node : graph.nodes) {
    const Needs& needs = node.needs;
    const StageGraph::Segment& segment = graph.segments[node.segment];
    bytes += needs.own_lane_bytes + result_rows_of(segment) * needs.result_bytes +
             max_rows_of(segment) * (needs.output_bytes + needs.scratch_bytes + needs.own_bytes);
  }
  return lanes * bytes;
}

std::vector<std::uint32_t> job_sizes(std::uint32_t max_rows) {
  std::vector<std::uint32_t> all;
  for (std::uint32_t rows = std::bit_ceil(max_rows); rows > 0; rows /= 2) {
    all.push_back(std::min(rows, max_rows));
  }
  return all;
}

}  // namespace penstock
