#include "pipeline/runtime/job_table.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace penstock {

JobTable::JobTable(Core& core, const LaneMemory& memory)
    : core_(core),
      memory_(memory),
      lengths_(core.graph.nodes.size(), std::vector<std::uint32_t>(core.limits.max_batch)) {
  downloads_.reserve(core.graph.nodes.size());
}

JobTable::Chosen JobTable::choose(Job& job, std::size_t segment) const {
  Chosen chosen;
  for (const Job::Run& run : job.runs) {
    for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
      if (job.items[index].skips_all ||
          (segment > 0 && !passes(job, core_.graph.segments[segment], index))) {
        job.rows[segment][index] = Job::kSkipped;
        continue;
      }
      job.rows[segment][index] = chosen.rows;
      chosen.rows += run.binding->rows;
      ++chosen.items;
    }
  }
  return chosen;
}

bool JobTable::passes(const Job& job, const StageGraph::Segment& segment,
                      std::uint32_t index) const {
  const auto skipped_by = [&](std::size_t earlier) {
    return job.rows[earlier][index] == Job::kSkipped;
  };
  if (std::ranges::any_of(segment.after, skipped_by)) return false;
  if (!segment.gated) return true;
  if ((job.items[index].overdue_stages >> *segment.gated & 1U) != 0) return true;
  const int gate = core_.graph.node(*segment.gated).when.value_or(0);
  const StageGraph::Node& node = core_.graph.node(gate);
  return !skipped_by(node.segment) &&
         node.on_device->found(core_.result_of(job, gate, job.rows[node.segment][index]));
}

void JobTable::write(const Job& job, std::size_t segment, Chosen chosen, const TableLayout& layout,
                     std::uint32_t ticket) {
  auto* header = memory_.host_table.as<TableHeader>();
  *header = {.count = chosen.items, .ticket = ticket};
  auto* result = reinterpret_cast<Copy*>(header + 1);
  downloads_.clear();
  const auto& stages = core_.graph.segments[segment].stages;
  for (std::size_t place = 0; place < stages.size(); ++place) {
    const int stage = stages[place];
    write_entries(job, stage, memory_.host_table.data() + layout.entry_offsets[place]);
    const Needs& needs = core_.graph.node(stage).needs;
    if (needs.result_bytes == 0) continue;
    const std::size_t offset = core_.result_offsets[stage];
    Copy& copy = layout.copies_results(needs) ? downloads_.emplace_back() : *result++;
    copy = {memory_.results.data() + offset, job.results.data() + offset,
            needs.result_bytes * chosen.rows};
    if (core_.on_gpu) core_.downloaded_bytes.add(copy.bytes);
  }
}

void JobTable::write_entries(const Job& job, int stage, std::byte* entry) {
  const StageGraph::Node& node = core_.graph.node(stage);
  const auto result_at = [this](int of, std::uint32_t row) {
    return memory_.results.data() + core_.result_offsets[of] +
           row * core_.graph.node(of).needs.result_bytes;
  };
  const auto input_at = [&](int input, std::uint32_t index) -> const std::byte* {
    if (input == StageGraph::kSource) return job.items[index].input;
    const StageGraph::Node& from = core_.graph.node(input);
    const std::uint32_t row = job.rows[from.segment][index];
    if (gives_records(from.output.kind)) return result_at(input, row);
    return memory_.outputs[input].data() + row * from.needs.output_bytes;
  };

  Work work;
  for (const Job::Run& run : job.runs) {
    const Binding::PerStage& own = run.binding->stages[stage];
    work.local = own.local.get();
    work.state = own.state;
    work.rows = run.binding->rows;
    auto uncounted = static_cast<std::uint32_t>(std::ranges::count(
        std::span(job.items).subspan(run.first, run.count), false, &Job::Member::skips_all));
    for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
      const std::uint32_t row = job.rows[node.segment][index];
      if (row == Job::kSkipped) continue;
      const Job::Member& member = job.items[index];
      work.item = &member.item;
      work.entry = entry;
      for (std::size_t k = 0; k < node.inputs.size(); ++k) {
        work.inputs[k] = input_at(node.inputs[k], index);
      }
      work.output = memory_.outputs[stage].data() + row * node.needs.output_bytes;
      work.scratch = memory_.scratch[stage].data() + row * node.needs.scratch_bytes;
      work.result = result_at(stage, row);
      work.first_row = row;
      // Behind a gate there is no state, so each item is a run of its own.
      work.run = node.segment > 0 ? 1 : std::exchange(uncounted, 0);
      const int first = node.inputs.front();
      work.length = first == StageGraph::kSource ? member.item.length : lengths_[first][index];
      work.reset = member.reset;
      work.after_gap = member.after_gap;
      node.on_device->prepare(work);
      lengths_[stage][index] = work.length;
      entry += node.needs.entry_bytes;
    }
  }
}

}  // namespace penstock
