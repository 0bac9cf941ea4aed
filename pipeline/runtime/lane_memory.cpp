#include "pipeline/runtime/lane_memory.hpp"

#include <algorithm>

namespace penstock {
namespace {

Block zeroed(Block block) {
  std::fill_n(block.data(), block.size(), std::byte{0});
  return block;
}

}  // namespace

TableLayout::TableLayout(const Core& core, std::size_t segment, std::uint32_t rows)
    : max_rows(rows), max_items(std::min(rows, core.limits.max_batch)) {
  const auto& stages = core.graph.segments[segment].stages;
  for (const int stage : stages) {
    const Needs& needs = core.graph.node(stage).needs;
    if (needs.result_bytes == 0 || copies_results(needs)) continue;
    ++result_count;
    result_bytes += needs.result_bytes * rows;
  }
  bytes = sizeof(TableHeader) + result_count * sizeof(Copy);
  for (const int stage : stages) {
    entry_offsets.push_back(bytes);
    bytes += round_up(core.graph.node(stage).needs.entry_bytes * max_items, alignof(TableHeader));
  }
}

LaneMemory::LaneMemory(const Core& core) {
  const std::uint32_t rows = core.limits.max_rows;
  std::size_t table_bytes = 0;
  for (std::size_t segment = 0; segment < core.graph.segments.size(); ++segment) {
    // Smaller jobs may have more results in the list.
    const std::size_t list_bytes = core.graph.nodes.size() * sizeof(Copy);
    table_bytes = std::max(table_bytes, TableLayout(core, segment, rows).bytes + list_bytes);
  }
  const std::size_t stamp_count = 2 * core.graph.nodes.size() + 4;
  host_table = zeroed(core.pinned->take(table_bytes));
  gather_list = zeroed(core.pinned->take(core.limits.max_batch * sizeof(Copy)));
  stamps = zeroed(core.pinned->take(stamp_count * sizeof(std::int64_t)));
  completion = zeroed(core.pinned->take(sizeof(Completion)));

  table = core.memory->take(table_bytes);
  results = core.memory->take(core.result_offsets.back());
  transfer_state = core.memory->take(sizeof(TransferState));
  core.device->write(transfer_state.data(), std::array<std::byte, sizeof(TransferState)>{});
  for (const auto& node : core.graph.nodes) {
    outputs.push_back(core.memory->take(node.needs.output_bytes * rows));
    scratch.push_back(core.memory->take(node.needs.scratch_bytes * rows));
  }
}

}  // namespace penstock
