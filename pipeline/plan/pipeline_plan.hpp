#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "pipeline/memory/arena.hpp"
#include "pipeline/memory/picture_pool.hpp"
#include "pipeline/plan/job.hpp"
#include "pipeline/plan/limits.hpp"
#include "pipeline/plan/options.hpp"
#include "pipeline/plan/stage_graph.hpp"

namespace penstock {

/// A device with what its pipelines share.
struct DeviceParts {
  std::shared_ptr<Device> device;
  std::shared_ptr<Arena> pinned;
  std::shared_ptr<Arena> memory;
  std::shared_ptr<Budget> memory_budget;
  std::shared_ptr<PicturePool> pictures;
};

/// All that is fixed about a pipeline once its stages have opened. Any thread may read it.
struct PipelinePlan : DeviceParts {
  PipelinePlan(PipelineOptions pipeline_options, StageGraph stage_graph, const Limits& its_limits,
               DeviceParts parts);

  /// The most rows that a stage's segment runs over at once.
  std::uint32_t max_rows_of(const StageGraph::Node& node) const {
    return limits.max_rows_of(graph.segments[node.segment]);
  }

  /// Where a row's result lies in a job, once its segment has run over it.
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
};

}  // namespace penstock
