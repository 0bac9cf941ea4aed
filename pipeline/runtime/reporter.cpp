#include "pipeline/runtime/reporter.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr std::uint64_t bit(int stage) {
  return std::uint64_t{1} << stage;
}

/// Gives the records again, with the marks that apply.
void repeat(const DataWriter& last, bool is_stale, bool is_damaged, Emitter& emitter) {
  for (const Value record : last) {
    DataWriter& data = emitter.record();
    for (const Value member : record) data.add(member.key(), member);
    if (is_stale) data.add("stale", true);
    if (is_damaged) data.add("damaged", true);
  }
}

}  // namespace

Reporter::Reporter(const Core& core, Router& router, Timeline& timeline)
    : core_(core), router_(router), timeline_(timeline), stages_(core.graph.nodes.size()) {}

/// Records that reach no sink are not made at all.
void Reporter::find_wanted_stages() {
  for (PerStage& stage : stages_) stage.is_wanted = false;
  for (int stage = static_cast<int>(stages_.size()) - 1; stage >= 0; --stage) {
    const StageGraph::Node& node = core_.graph.node(stage);
    // A result that makes no records is there to tell of errors.
    const bool tells_errors = node.needs.result_bytes > 0 && !gives_records(node.output.kind);
    if (router_.is_read(stage) || tells_errors) stages_[stage].is_wanted = true;
    if (!stages_[stage].is_wanted || !node.on_host) continue;
    for (const int input : node.inputs) {
      if (input != StageGraph::kSource) stages_[input].is_wanted = true;
    }
  }
}

void Reporter::report_run(const Job& job, const Job::Run& run) {
  SourcePort& source = *run.source;
  auto& delivered = source.delivered;
  const auto remember = [&](const Item& item) {
    delivered.last_item = item;
    delivered.last_item.slot.reset();
  };
  // Notes first, as they would have been had the run come later.
  if (source.ring.has_notes()) report_notes_before(source, job.items[run.first].item);
  if (delivered.binding != run.binding) {
    finish(source, false);
    delivered.binding = run.binding;
  }
  for (std::uint32_t index = run.first; index < run.first + run.count; ++index) {
    const Item& item = job.items[index].item;
    if (index > run.first && source.ring.has_notes()) {
      remember(job.items[index - 1].item);
      report_notes_before(source, item);
    }
    report_gap(source, item);
    delivered.next_position = item.position + item.length;
    report_item(job, run, index);
  }
  remember(job.items[run.first + run.count - 1].item);
}

void Reporter::report_notes_before(SourcePort& source, const Item& item) {
  while (const auto note = source.ring.note_before(item.seq)) report_note(source, *note);
}

template <class Make>
bool Reporter::emit(SourcePort& source, int stage, const Item& item, const FrameFormat* format,
                    Make make) {
  DataWriter& records = stages_[stage].records;
  records.clear();
  try {
    Emitter emitter(records);
    make(emitter);
    records.close_all();
  } catch (const std::exception& error) {
    records.clear();
    count_error(source, stage, error.what());
    return false;
  }
  if (router_.is_read(stage)) {
    for (const Value data : records) router_.add(source, stage, item, format, data);
  }
  return true;
}

void Reporter::report_item(const Job& job, const Job::Run& run, std::uint32_t index) {
  SourcePort& source = *run.source;
  const Item& item = job.items[index].item;
  const auto* format = item.slot ? std::get_if<FrameFormat>(&run.binding->format) : nullptr;
  std::uint64_t failed = 0;
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    const StageGraph::Node& node = core_.graph.node(stage);
    const auto has_failed = [&](int input) { return input >= 0 && (failed & bit(input)) != 0; };
    if (failed != 0 && std::ranges::any_of(node.inputs, has_failed)) {
      failed |= bit(stage);
    } else if ((job.failed_stages & bit(stage)) != 0 &&
               job.rows[node.segment][index] != Job::kSkipped) {
      count_error(source, stage, job.failure);
      failed |= bit(stage);
    } else if (item.damaged && node.on_host && node.output.kind == Kind::values) {
      stages_[stage].records.clear();  // These raise the events, and wait for a whole picture.
    } else if (stages_[stage].is_wanted) {
      const bool worked = emit(source, stage, item, format, [&](Emitter& emitter) {
        if (node.on_device) return report_result(job, run, index, stage, emitter);
        const std::int64_t begin_ns = job.times_stages ? steady_ns() : 0;
        node.on_host->process({item, gather_inputs(node, &item),
                               source.delivered.host_locals[stage].get(), job.items[index].reset},
                              emitter);
        if (job.times_stages) stages_[stage].spent_ns += steady_ns() - begin_ns;
      });
      if (!worked) failed |= bit(stage);
    }
  }
  if (format && source.owes_snapshot()) take_snapshot(source, item, *format, failed);
}

void Reporter::take_snapshot(SourcePort& source, const Item& item, const FrameFormat& format,
                             std::uint64_t failed_stages) {
  Snapshot snapshot{.frame = make_frame(item, format)};
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    if (!stages_[stage].is_wanted || (failed_stages & bit(stage)) != 0) continue;
    for (const Value data : stages_[stage].records) {
      snapshot.records.add(core_.graph.node(stage).name, data);
    }
  }
  source.give_snapshot(std::move(snapshot));
}

void Reporter::report_result(const Job& job, const Job::Run& run, std::uint32_t index, int stage,
                             Emitter& emitter) {
  const StageGraph::Node& node = core_.graph.node(stage);
  Binding::PerStage& own = run.binding->stages[stage];
  const std::uint32_t row = job.rows[node.segment][index];
  const Job::Member& member = job.items[index];
  if (row == Job::kSkipped) return repeat(own.last_records, true, member.item.damaged, emitter);

  // Results are fresh from the link, and in no cache.
  if (constexpr std::uint32_t kAhead = 4; row + kAhead < core_.limits.max_rows) {
    claim_lines(core_.result_of(job, stage, row + kAhead),
                std::min<std::size_t>(node.needs.result_bytes, 512));
  }
  node.on_device->report(
      {member.item, core_.result_of(job, stage, row), own.local.get(), member.after_gap}, emitter);
  // Only behind a gate, or after a decoder, can the next item be skipped.
  if (node.segment == 0 && member.item.read_ns == 0) return;
  DataWriter& records = stages_[stage].records;
  records.close_all();
  own.last_records.clear();
  for (const Value record : records) own.last_records.push(record);
  if (!member.item.damaged) return;
  records.clear();
  Emitter marked(records);
  repeat(own.last_records, false, true, marked);
}

std::span<const Value> Reporter::gather_inputs(const StageGraph::Node& node, const Item* item) {
  inputs_.clear();
  for (const int input : node.inputs) {
    if (input != StageGraph::kSource) {
      for (const Value record : stages_[input].records) inputs_.push_back(record);
    } else if (item && gives_records(core_.graph.source.kind)) {
      const Value::Iterator end(item->data + item->bytes);
      for (Value::Iterator record(item->data); record != end; ++record) inputs_.push_back(*record);
    }
  }
  return inputs_;
}

template <class Close>
void Reporter::close_stages(SourcePort& source, Close close) {
  const auto& delivered = source.delivered;
  if (!delivered.binding) return;
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    if (!stages_[stage].is_wanted) continue;
    const StageGraph::Node& node = core_.graph.node(stage);
    emit(source, stage, delivered.last_item, nullptr, [&](Emitter& emitter) {
      if (node.on_device) return close(node, delivered.binding->stages[stage].local.get(), emitter);
      SourceLocal* local = delivered.host_locals[stage].get();
      if (const auto inputs = gather_inputs(node, nullptr); !inputs.empty()) {
        node.on_host->process({delivered.last_item, inputs, local}, emitter);
      }
      close(node, local, emitter);
    });
  }
}

/// At the end of a binding, the device stages give what they still owe and the host stages read
/// it. Only at the end of the source do the host stages finish too.
void Reporter::finish(SourcePort& source, bool for_good) {
  close_stages(source, [&](const StageGraph::Node& node, SourceLocal* local, Emitter& emitter) {
    if (for_good || node.on_device) node.stage->finish(local, emitter);
  });
}

void Reporter::interrupt(SourcePort& source, SourceState state) {
  close_stages(source, [&](const StageGraph::Node& node, SourceLocal* local, Emitter& emitter) {
    node.stage->interrupt(local, state, emitter);
  });
}

void Reporter::report_note(SourcePort& source, const Note& note) {
  if (note.is_last) {
    finish(source, true);
  } else if (note.state != SourceState::up) {
    interrupt(source, note.state);
  }
  // Dropped items have moved the time on, and what the stages still owe will come after this note.
  if (Item& last = source.delivered.last_item; note.pts_ns > last.pts_ns) {
    last.pts_ns = note.pts_ns;
    last.time_ns = note.time_ns;
  }
  const Item at{
      .pts_ns = note.pts_ns, .time_ns = note.time_ns, .seq = note.seq, .position = note.position};
  report_gap(source, at);
  source.delivered.noted_seq = note.seq;
  if (!note.is_news) return;
  health_.clear();
  health_.open_table();
  health_.add("state", name_of(note.state));
  health_.add("detail", note.detail);
  health_.close();
  router_.add(source, Router::kHealth, at, nullptr, *health_.begin());
}

/// It stands where the source's records have got to, so neither `seq` nor `pts` goes back.
void Reporter::report_announcement(SourcePort& source, Value data) {
  Item at = source.delivered.last_item;
  at.seq = std::max(at.seq, source.delivered.noted_seq);
  if (at.time_ns == 0) at.time_ns = wall_ns();
  router_.add(source, Router::kHealth, at, nullptr, data);
}

/// Every kind of loss, before the ring or in it, shows as a jump in the position.
void Reporter::report_gap(SourcePort& source, const Item& next) {
  std::uint64_t& expected = source.delivered.next_position;
  if (next.position <= expected) return;
  health_.clear();
  health_.open_table();
  health_.add("event", "gap");
  health_.add("missing", next.position - expected);
  health_.add("at", expected);
  health_.close();
  router_.add(source, Router::kHealth, next, nullptr, *health_.begin());
  expected = next.position;
}

void Reporter::note_host_times() {
  for (int stage = 0; stage < std::ssize(stages_); ++stage) {
    if (const std::int64_t spent_ns = std::exchange(stages_[stage].spent_ns, 0); spent_ns > 0) {
      timeline_.add_host_stage(stage, spent_ns);
    }
  }
}

void Reporter::count_error(const SourcePort& source, int stage, std::string_view cause) {
  PerStage& own = stages_[stage];
  own.errors.add();
  const std::int64_t now_ns = steady_ns();
  if (now_ns - own.logged_ns < kNsPerSecond) return;
  own.logged_ns = now_ns;
  log(LogLevel::error, "stage ", core_.options.name, '.', core_.graph.node(stage).name,
      " failed on source ", source.info().name, ": ", cause, " (", own.errors.read(), " so far)");
}

}  // namespace penstock
