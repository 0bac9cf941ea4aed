#include "pipeline/schedule/job_table.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace penstock {

JobTable::JobTable(const PipelinePlan& plan, const LaneMemory& memory, LaunchCounts& counts)
    : plan_(plan),
      memory_(memory),
      counts_(counts),
      lengths_(plan.graph.nodes.size(), std::vector<std::uint32_t>(plan.limits.max_batch)) {
  downloads_.reserve(plan.graph.nodes.size());
  for (const auto& node : plan.graph.nodes) objects_.reserve(node.needs.listed_objects);
}

JobTable::Chosen JobTable::choose(Job& job, std::size_t segment) {
  if (plan_.graph.segments[segment].cropper) {
    choose_objects(job, segment);
    return next_pass(job, segment, {});
  }
  Chosen chosen;
  for (const Job::Run& run : job.runs) {
    for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
      if (job.items[index].skips_all ||
          (segment > 0 && !passes(job, plan_.graph.segments[segment], index))) {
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

JobTable::Chosen JobTable::next_pass(const Job& job, std::size_t segment, Chosen last) const {
  const StageGraph::Segment& own = plan_.graph.segments[segment];
  if (!own.cropper) return {};
  const std::uint32_t first = last.first_row + last.rows;
  const auto left = static_cast<std::uint32_t>(job.objects[segment].rows.size()) - first;
  const std::uint32_t rows = std::min(left, plan_.limits.max_rows_of(own));
  return {.items = rows, .rows = rows, .first_row = first};
}

/// An item whose objects are stale is skipped. One that its gate holds back has no rows.
void JobTable::choose_objects(Job& job, std::size_t segment) {
  const StageGraph::Segment& own = plan_.graph.segments[segment];
  const int crop = own.cropper.value_or(0);
  const StageGraph::Node& finder = plan_.graph.node(own.finder);
  auto& [rows, left_out] = job.objects[segment];
  rows.clear();
  for (const Job::Run& run : job.runs) {
    const auto& stages = run.binding->stages;
    for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
      const std::uint32_t found_row = job.rows[finder.segment][index];
      const auto first = static_cast<std::uint32_t>(rows.size());
      job.rows[segment][index] = found_row == Job::kSkipped ? Job::kSkipped : first;
      left_out[index] = 0;
      if (found_row == Job::kSkipped || (own.gated && !opens_gate(job, crop, index))) continue;
      objects_.clear();
      finder.on_device->list_objects(plan_.result_of(job, own.finder, found_row),
                                     stages[own.finder].local.get(), objects_);
      for (std::uint32_t place = 0; place < objects_.size(); ++place) {
        if (!plan_.graph.node(crop).on_device->takes(objects_[place], stages[crop].local.get()))
          continue;
        if (rows.size() - first == own.rows_per_item) {
          ++left_out[index];
        } else {
          rows.push_back({.item = index, .object = place, .box = objects_[place].box});
        }
      }
    }
  }
}

bool JobTable::passes(const Job& job, const StageGraph::Segment& segment,
                      std::uint32_t index) const {
  const auto skipped_by = [&](std::size_t earlier) {
    return job.rows[earlier][index] == Job::kSkipped;
  };
  if (std::ranges::any_of(segment.after, skipped_by)) return false;
  return !segment.gated || opens_gate(job, *segment.gated, index);
}

bool JobTable::opens_gate(const Job& job, int gated, std::uint32_t index) const {
  if ((job.items[index].overdue_stages & stage_bit(gated)) != 0) return true;
  const int gate = plan_.graph.node(gated).when.value_or(0);
  const StageGraph::Node& node = plan_.graph.node(gate);
  return job.rows[node.segment][index] != Job::kSkipped &&
         node.on_device->found(plan_.result_of(job, gate, job.rows[node.segment][index]));
}

void JobTable::write(const Job& job, std::size_t segment, Chosen chosen, const TableLayout& layout,
                     std::uint32_t ticket) {
  auto* header = memory_.host_table.as<TableHeader>();
  *header = {.count = chosen.items, .ticket = ticket};
  auto* result = reinterpret_cast<Copy*>(header + 1);
  downloads_.clear();
  const auto& stages = plan_.graph.segments[segment].stages;
  for (std::size_t place = 0; place < stages.size(); ++place) {
    const int stage = stages[place];
    std::byte* entries = memory_.host_table.data() + layout.entry_offsets[place];
    if (plan_.graph.segments[segment].cropper) {
      write_object_entries(job, stage, chosen, entries);
    } else {
      write_entries(job, stage, entries);
    }
    const Needs& needs = plan_.graph.node(stage).needs;
    if (needs.result_bytes == 0) continue;
    const std::size_t offset = plan_.result_offsets[stage] + needs.result_bytes * chosen.first_row;
    Copy& copy = layout.copies_results(needs) ? downloads_.emplace_back() : *result++;
    copy = {memory_.results.data() + offset, job.results.data() + offset,
            needs.result_bytes * chosen.rows};
    if (plan_.on_gpu) counts_.downloaded_bytes.add(copy.bytes);
  }
}

std::byte* JobTable::result_at(int stage, std::uint32_t row) const {
  return memory_.results.data() + plan_.result_offsets[stage] +
         row * plan_.graph.node(stage).needs.result_bytes;
}

std::byte* JobTable::output_at(int stage, std::uint32_t row) const {
  return memory_.outputs[stage].data() + row * plan_.graph.node(stage).needs.output_bytes;
}

void JobTable::point_at_buffers(Work& work, int stage, std::uint32_t row) const {
  work.output = output_at(stage, row);
  work.scratch = memory_.scratch[stage].data() + row * plan_.graph.node(stage).needs.scratch_bytes;
  work.first_row = row;
}

/// Each pass uses the buffers from their start, but results stay until the job is delivered.
void JobTable::write_object_entries(const Job& job, int stage, Chosen chosen, std::byte* entry) {
  const StageGraph::Node& node = plan_.graph.node(stage);
  const std::span objects = std::span(job.objects[node.segment].rows).subspan(chosen.first_row);
  auto run = job.runs.begin();
  for (std::uint32_t row = 0; row < chosen.rows; ++row) {
    const Job::Member& member = job.items[objects[row].item];
    while (objects[row].item >= run->first + run->count) ++run;
    Work work{.item = &member.item,
              .local = run->binding->stages[stage].local.get(),
              .entry = entry + row * node.needs.entry_bytes,
              .result = result_at(stage, chosen.first_row + row),
              .run = 1,
              .box = objects[row].box,
              .frame = member.input};
    for (std::size_t k = 0; k < node.inputs.size() && node.needs.object_rows == 0; ++k) {
      work.inputs[k] = output_at(node.inputs[k], row);
    }
    point_at_buffers(work, stage, row);
    node.on_device->prepare(work);
  }
}

void JobTable::write_entries(const Job& job, int stage, std::byte* entry) {
  const StageGraph::Node& node = plan_.graph.node(stage);
  const auto input_at = [&](int input, std::uint32_t index) -> const std::byte* {
    if (input == StageGraph::kSource) return job.items[index].input;
    const StageGraph::Node& from = plan_.graph.node(input);
    const std::uint32_t row = job.rows[from.segment][index];
    return gives_records(from.output.kind) ? result_at(input, row) : output_at(input, row);
  };

  Work work;
  for (const Job::Run& run : job.runs) {
    const Binding::PerStage& own = run.binding->stages[stage];
    work.local = own.local.get();
    work.state = own.state.data();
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
      point_at_buffers(work, stage, row);
      work.result = result_at(stage, row);
      // Behind a gate there is no state, so each item is a run of its own.
      work.run = node.segment > 0 ? 1 : std::exchange(uncounted, 0);
      const int first = node.inputs.front();
      work.length = first == StageGraph::kSource ? member.item.length : lengths_[first][index];
      work.reset = member.reset || (member.fresh_stages & stage_bit(stage)) != 0;
      work.after_gap = member.after_gap;
      node.on_device->prepare(work);
      lengths_[stage][index] = work.length;
      entry += node.needs.entry_bytes;
    }
  }
}

}  // namespace penstock
