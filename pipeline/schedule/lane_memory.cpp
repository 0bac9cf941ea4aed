#include "pipeline/schedule/lane_memory.hpp"

#include <algorithm>

namespace penstock {
namespace {

Block zeroed(Block block) {
  std::fill_n(block.data(), block.size(), std::byte{0});
  return block;
}

}  // namespace

TableLayout::TableLayout(const PipelinePlan& plan, std::size_t segment, std::uint32_t rows)
    : max_rows(rows),
      max_items(plan.graph.segments[segment].cropper ? rows
                                                     : std::min(rows, plan.limits.max_batch)) {
  const auto& stages = plan.graph.segments[segment].stages;
  for (const int stage : stages) {
    const Needs& needs = plan.graph.node(stage).needs;
    if (needs.result_bytes == 0 || copies_results(needs)) continue;
    ++result_count;
    result_bytes += needs.result_bytes * rows;
  }
  bytes = sizeof(TableHeader) + result_count * sizeof(Copy);
  for (const int stage : stages) {
    entry_offsets.push_back(bytes);
    bytes += round_up(plan.graph.node(stage).needs.entry_bytes * max_items, alignof(TableHeader));
  }
}

LaneMemory::LaneMemory(const PipelinePlan& plan) {
  std::size_t table_bytes = 0;
  for (std::size_t segment = 0; segment < plan.graph.segments.size(); ++segment) {
    // Smaller jobs may have more results in the list.
    const std::size_t list_bytes = plan.graph.nodes.size() * sizeof(Copy);
    const std::uint32_t rows = plan.limits.max_rows_of(plan.graph.segments[segment]);
    table_bytes = std::max(table_bytes, TableLayout(plan, segment, rows).bytes + list_bytes);
  }
  const std::size_t stamp_count = 2 * plan.graph.nodes.size() + 4;
  host_table = zeroed(plan.pinned->take(table_bytes));
  gather_list = zeroed(plan.pinned->take(plan.limits.max_batch * sizeof(Copy)));
  stamps = zeroed(plan.pinned->take(stamp_count * sizeof(std::int64_t)));
  completion = zeroed(plan.pinned->take(sizeof(Completion)));

  table = plan.memory->take(table_bytes);
  results = plan.memory->take(plan.result_offsets.back());
  transfer_state = plan.memory->take(sizeof(TransferState));
  plan.device->write(transfer_state.data(), std::array<std::byte, sizeof(TransferState)>{});
  for (const auto& node : plan.graph.nodes) {
    const std::uint32_t rows = plan.max_rows_of(node);
    outputs.push_back(plan.memory->take(node.needs.output_bytes * rows));
    scratch.push_back(plan.memory->take(node.needs.scratch_bytes * rows));
  }
}

}  // namespace penstock
