#include "pipeline/plan/pipeline_plan.hpp"

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

std::vector<std::size_t> lay_out_results(const StageGraph& graph, const Limits& limits) {
  std::vector<std::size_t> offsets{0};
  for (const auto& node : graph.nodes) {
    const std::size_t rows = limits.result_rows_of(graph.segments[node.segment]);
    offsets.push_back(offsets.back() + round_up(node.needs.result_bytes * rows, kMemoryAlign));
  }
  return offsets;
}

}  // namespace

PipelinePlan::PipelinePlan(PipelineOptions pipeline_options, StageGraph stage_graph,
                           const Limits& its_limits, DeviceParts parts)
    : DeviceParts(std::move(parts)),
      options(std::move(pipeline_options)),
      graph(std::move(stage_graph)),
      on_gpu(device->is_gpu()),
      limits(its_limits),
      result_offsets(lay_out_results(graph, limits)),
      start_ns(steady_ns()) {}

}  // namespace penstock
