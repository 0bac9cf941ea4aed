#include "pipeline/deliver/reporter.hpp"

#include <algorithm>

#include "pipeline/deliver/object_report.hpp"

namespace penstock {
namespace {

using Step = Parcel::Step;

/// Gives the records again, with the marks that apply.
void repeat(const DataWriter& last, bool is_stale, bool is_damaged, Emitter& emitter) {
  for (const Value record : last) {
    DataWriter& data = emitter.record();
    for (const Value member : record) data.add(member.key(), member);
    if (is_stale) data.add("stale", true);
    if (is_damaged) data.add("damaged", true);
  }
}

HealthPlace place_of(const Note& note) {
  if (note.state == SourceState::up) return HealthPlace::up;
  if (note.state == SourceState::ended) return HealthPlace::ended;
  const bool is_failure = note.is_last && note.state != SourceState::stopped;
  return is_failure ? HealthPlace::first : HealthPlace::apart;
}

Item without_memory(const Item& item) {
  Item bare = item;
  bare.slot.reset();
  return bare;
}

/// Every kind of loss, before the ring or in it, shows as a jump in the position.
void add_gap(Parcel& parcel, const Item& next, Kind kind, bool is_before_note) {
  // Who analyses samples needs the place of each gap, and a camera's show in `seq` anyway.
  const int burst = kind == Kind::samples ? 1000 : 3;
  auto& delivered = parcel.source->delivered;
  if (std::uint64_t& expected = delivered.next_position; next.position > expected) {
    delivered.gaps.add(expected, next.position - expected);
    expected = next.position;
  }
  if (!delivered.gaps.has_any()) return;
  // A file's records must be the same at each reading, however fast that is.
  const bool may_wait = parcel.source->ring.is_live() && !is_before_note;
  if (may_wait && !delivered.gaps.claim_turn(steady_ns(), burst)) return;
  const GapMerger::Gaps gaps = delivered.gaps.take();
  const std::size_t step = parcel.add({.kind = Step::Kind::health, .item = without_memory(next)});
  parcel.make_records(step, kHealth, [&](Emitter& emitter) {
    DataWriter& data = emitter.record();
    data.add("event", "gap");
    data.add("missing", gaps.missing);
    data.add("at", gaps.at);
    if (gaps.count > 1) data.add("gaps", gaps.count);
  });
}

}  // namespace

Reporter::Reporter(const PipelinePlan& plan) : plan_(plan), uncropped_(plan.graph.nodes.size()) {
  for (int stage = 0; stage < std::ssize(plan.graph.nodes); ++stage) {
    if (plan.graph.node(stage).on_device) device_stages_.push_back(stage);
  }
}

/// A device stage's records are made only if a sink or another stage reads them.
void Reporter::find_wanted_stages(const Router& router) {
  wanted_stages_ = 0;
  for (int stage = static_cast<int>(plan_.graph.nodes.size()) - 1; stage >= 0; --stage) {
    const StageGraph::Node& node = plan_.graph.node(stage);
    // A result that makes no records is there to tell of errors.
    const bool tells_errors = node.needs.result_bytes > 0 && !gives_records(node.output.kind);
    if (router.is_read(stage) || tells_errors) wanted_stages_ |= stage_bit(stage);
    for (const int input : node.inputs) {
      if (node.on_host && input != StageGraph::kSource) wanted_stages_ |= stage_bit(input);
    }
    if ((wanted_stages_ & stage_bit(stage)) != 0 && node.output.kind == Kind::objects &&
        node.repeats != StageGraph::kSource) {
      wanted_stages_ |= stage_bit(node.repeats);
    }
  }
}

void Reporter::add_run(Parcel& parcel, Job& job, const Job::Run& run) {
  SourcePort& source = *parcel.source;
  auto& delivered = source.delivered;
  parcel.times_stages = parcel.times_stages || job.times_stages;
  for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
    Item& item = job.items[index].item;
    if (job.lost) {
      parcel.add({.kind = Step::Kind::lost_item, .item = without_memory(item)});
      continue;
    }
    // Notes first, as they would have been had the item come later.
    const bool has_notes = source.ring.has_notes();
    if (has_notes && index > run.first)
      delivered.last_item = without_memory(parcel.steps.back().item);
    if (has_notes) add_notes_before(parcel, item);
    // At the end of a binding, its stages give what they still owe, and the host stages read that.
    if (delivered.binding != run.binding) {
      add_closing(parcel, {.finishes_device = true});
      delivered.binding = run.binding;
    }
    add_gap(parcel, item, plan_.graph.source.kind, false);
    delivered.next_position = item.position + item.length;
    add_item(parcel, job, run, index);
  }
  if (!job.lost) delivered.last_item = without_memory(parcel.steps.back().item);
}

void Reporter::add_notes_before(Parcel& parcel, const Item& item) {
  while (const auto note = parcel.source->ring.note_before(item.seq)) add_note(parcel, *note);
}

void Reporter::add_item(Parcel& parcel, Job& job, const Job::Run& run, std::uint32_t index) {
  Job::Member& member = job.items[index];
  const auto* format = member.item.slot ? std::get_if<FrameFormat>(&run.binding->format) : nullptr;
  const auto* samples = std::get_if<BlockFormat>(&run.binding->format);
  // The stages that raise events pass a damaged item over.
  const bool after_change =
      !member.item.damaged && std::exchange(parcel.source->delivered.has_changed, false);
  const std::size_t step =
      parcel.add({.item = std::move(member.item),
                  .format = format ? std::optional(*format) : std::nullopt,
                  .after_restart = member.reset,
                  .after_change = after_change,
                  .after_gap = member.after_gap,
                  .block_format = samples ? std::optional(*samples) : std::nullopt});
  for (const int stage : device_stages_) {
    const StageGraph::Node& node = plan_.graph.node(stage);
    if (node.needs.object_rows > 0) uncropped_[stage] += job.objects[node.segment].left_out[index];
    if (parcel.inherits_failure(step, stage, node)) continue;
    if ((job.failed_stages & stage_bit(stage)) != 0 &&
        job.rows[node.segment][index] != Job::kSkipped) {
      parcel.fail(step, stage, job.failure);
    } else if ((wanted_stages_ & stage_bit(stage)) != 0) {
      report_stage({parcel, step, job, index, *run.binding}, stage);
    }
  }
}

void Reporter::report_stage(const At& at, int stage) {
  const StageGraph::Node& node = plan_.graph.node(stage);
  const Item& item = at.parcel.steps[at.step].item;
  DataWriter& last = at.binding.stages[stage].last_records;
  const auto make = [&](auto write) { return at.parcel.make_records(at.step, stage, write); };
  if (at.job.rows[node.segment][at.index] == Job::kSkipped) {
    make([&](Emitter& emitter) { repeat(last, true, item.damaged, emitter); });
    return;
  }
  const Parcel::Records records = make([&](Emitter& emitter) {
    plan_.graph.is_per_object(node) ? report_objects(at, stage, emitter)
                                    : report_result(at, stage, emitter);
  });
  // Only behind a gate, or after a decoder, can the next item be skipped.
  if (node.segment == 0 && item.read_ns == 0) return;
  if ((at.parcel.steps[at.step].failed_stages & stage_bit(stage)) != 0) return;
  last.clear();
  for (const Value record : records) last.push(record);
  if (item.damaged) make([&](Emitter& emitter) { repeat(last, false, true, emitter); });
}

void Reporter::report_result(const At& at, int stage, Emitter& emitter) const {
  const StageGraph::Node& node = plan_.graph.node(stage);
  const std::uint32_t row = at.job.rows[node.segment][at.index];
  // Results are fresh from the link, and in no cache.
  if (constexpr std::uint32_t kAhead = 4; row + kAhead < plan_.limits.max_rows) {
    claim_lines(plan_.result_of(at.job, stage, row + kAhead),
                std::min<std::size_t>(node.needs.result_bytes, 512));
  }
  node.on_device->report({at.parcel.steps[at.step].item, plan_.result_of(at.job, stage, row),
                          at.binding.stages[stage].local.get(), at.job.items[at.index].after_gap},
                         emitter);
}

void Reporter::report_objects(const At& at, int stage, Emitter& emitter) const {
  const StageGraph::Node& node = plan_.graph.node(stage);
  const ObjectReport report{plan_,
                            at.job,
                            stage,
                            at.index,
                            at.parcel.steps[at.step].item,
                            at.binding.stages[stage].local.get()};
  if (!gives_records(node.output.kind)) return report.check(emitter);
  for (const Value record : at.parcel.records(at.step, node.repeats)) {
    report.write(record, emitter.record());
  }
}

void Reporter::add_closing(Parcel& parcel, const Closing& closing) {
  const auto& delivered = parcel.source->delivered;
  if (!delivered.binding) return;
  const std::size_t step =
      parcel.add({.kind = Step::Kind::closing, .item = delivered.last_item, .closing = closing});
  for (int stage = 0; stage < std::ssize(plan_.graph.nodes); ++stage) {
    const StageGraph::Node& node = plan_.graph.node(stage);
    if (!node.on_device || (wanted_stages_ & closing.stages & stage_bit(stage)) == 0) continue;
    parcel.make_records(step, stage, [&](Emitter& emitter) {
      closing.apply(node, delivered.binding->stages[stage].local.get(), emitter);
    });
  }
}

void Reporter::add_last_closing(Parcel& parcel, const Note& note) {
  SourcePort& source = *parcel.source;
  const FileProgress* file = source.info().progress.get();
  const bool is_stopped = note.state == SourceState::stopped;
  if (file && file->has_sequel() && (is_stopped || source.leaves_hole())) {
    // The sequel gives the items that were not delivered, so they are no gap, and nothing ends.
    source.delivered.next_position = note.position;
    return;
  }
  add_closing(parcel, {.interrupts = is_stopped ? std::optional(note.state) : std::nullopt,
                       .finishes_device = true,
                       .finishes_host = true});
}

void Reporter::add_note(Parcel& parcel, const Note& note) {
  SourcePort& source = *parcel.source;
  const Item at{
      .pts_ns = note.pts_ns, .time_ns = note.time_ns, .seq = note.seq, .position = note.position};
  const FileProgress* file = source.info().progress.get();
  if (!note.is_last || !file || !file->ends_silently()) {
    if (note.is_last) {
      add_last_closing(parcel, note);
    } else if (note.state != SourceState::up) {
      add_closing(parcel, {.interrupts = note.state});
    }
    // Dropped items have moved the time on, and what the stages still owe comes after this note.
    if (Item& last = source.delivered.last_item; note.pts_ns > last.pts_ns) {
      last.pts_ns = note.pts_ns;
      last.time_ns = note.time_ns;
    }
    add_gap(parcel, at, plan_.graph.source.kind, true);
    const std::size_t step =
        parcel.add({.kind = Step::Kind::health, .item = at, .place = place_of(note)});
    parcel.make_records(step, kHealth, [&](Emitter& emitter) {
      if (!note.is_news) return;
      DataWriter& data = emitter.record();
      data.add("state", name_of(note.state));
      data.add("detail", note.detail);
    });
  }
  if (note.is_last)
    parcel.add({.kind = Step::Kind::last, .is_whole = note.state == SourceState::ended});
}

}  // namespace penstock
