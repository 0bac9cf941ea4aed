#include "pipeline/runtime/program.hpp"

#include <functional>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Gathers work into as few graphs as the form allows.
class Recorder {
 public:
  Recorder(const Program::Target& target, const TableLayout& layout, Program::Form form)
      : target_(target),
        memory_(target.memory),
        stream_(target.stream),
        layout_(layout),
        stamps_ends_(target.core.options.timing),
        stamps_stages_(stamps_ends_ && form != Program::Form::plain),
        splits_(form == Program::Form::split) {}

  Program record(std::size_t segment) && {
    add_gather(segment == 0 && target_.core.on_gpu);
    const auto& stages = target_.core.graph.segments[segment].stages;
    for (std::size_t place = 0; place < stages.size(); ++place) add_stage(stages[place], place);
    add_write_back();
    cut();
    return std::move(program_);
  }

 private:
  using Kind = Program::Step::Kind;

  void add_gather(bool with_items) {
    const Gather gather{.table = {memory_.host_table.data(), memory_.table.data(), layout_.bytes},
                        .items = memory_.gather_list.as<Copy>(),
                        .max_items = with_items ? layout_.max_items : 0,
                        .begin_ns = stamps_ends_ ? stamp_at(LaneMemory::kGatherStamp) : nullptr};
    pending_.emplace_back([this, gather] { stream_.gather(gather); });
    end_span(Span::Kind::upload, -1);
  }

  void add_stage(int stage, std::size_t place) {
    const StageGraph::Node& node = target_.core.graph.node(stage);
    const bool is_cut_out = splits_ && node.needs.state_bytes > 0;
    if (is_cut_out) {
      add_step({.kind = Kind::wait, .stage = stage});
      end_span(Span::Kind::wait, stage);
    } else if (after_record_) {
      begin_span();
    }

    auto launch = std::make_unique<StageLaunch>(stream_, target_.resources);
    launch->entries = memory_.table.data() + layout_.entry_offsets[place];
    launch->count = &memory_.table.as<TableHeader>()->count;
    launch->max_items = layout_.max_items;
    launch->max_rows = layout_.max_rows;
    launch->output = memory_.outputs[stage].data();
    launch->scratch = memory_.scratch[stage].data();
    if (node.needs.capturable) {
      pending_.emplace_back([this, &node, view = *launch] { enqueue(node, view); });
    } else {
      add_step({.kind = Kind::enqueue, .stage = stage, .launch = std::move(launch)});
    }
    end_span(Span::Kind::stage, stage);

    if (is_cut_out) add_step({.kind = Kind::record, .stage = stage});
    after_record_ = is_cut_out;
  }

  void enqueue(const StageGraph::Node& node, const Launch& launch) {
    stream_.begin_range(node.name);
    try {
      node.on_device->enqueue(launch);
    } catch (const std::exception& error) {
      stream_.end_range();
      throw std::runtime_error(concat("stage ", node.name, ": ", error.what()));
    }
    stream_.end_range();
  }

  void add_write_back() {
    if (after_record_) begin_span();
    auto* header = memory_.table.as<TableHeader>();
    const WriteBack back{.results = reinterpret_cast<const Copy*>(header + 1),
                         .count = layout_.result_count,
                         .max_bytes = layout_.result_bytes,
                         .ticket = &header->ticket,
                         .blocks_done = memory_.blocks_done.as<std::uint32_t>(),
                         .completion = memory_.completion.as<Completion>()};
    pending_.emplace_back([this, back] { stream_.write_back(back); });
    if (!stamps_ends_) return;
    program_.spans.push_back(
        {stamps_stages_ ? Span::Kind::download : Span::Kind::chain, -1, last_stamp_, 0});
  }

  /// The next span starts at a timestamp of its own, so that a pause before it shows.
  void begin_span() {
    if (!stamps_stages_) return;
    std::int64_t* time_ns = stamp_at(++last_stamp_);
    pending_.emplace_back([this, time_ns] { stream_.stamp(time_ns); });
  }

  void end_span(Span::Kind kind, int stage) {
    if (!stamps_stages_) return;
    const std::size_t begin = last_stamp_;
    begin_span();
    program_.spans.push_back({kind, stage, begin, last_stamp_});
  }

  void add_step(Program::Step step) {
    cut();
    program_.steps.push_back(std::move(step));
  }

  void cut() {
    if (pending_.empty()) return;
    auto graph = stream_.capture([this] {
      for (const auto& work : pending_) work();
    });
    program_.steps.push_back({.kind = Kind::launch, .graph = std::move(graph)});
    target_.core.graph_captures.add();
    pending_.clear();
  }

  std::int64_t* stamp_at(std::size_t place) const {
    return memory_.stamps.as<std::int64_t>() + place;
  }

  const Program::Target& target_;
  const LaneMemory& memory_;
  Stream& stream_;
  const TableLayout& layout_;
  const bool stamps_ends_;
  const bool stamps_stages_;
  const bool splits_;

  Program program_;
  std::vector<std::function<void()>> pending_;
  std::size_t last_stamp_ = LaneMemory::kGatherStamp;
  bool after_record_ = false;
};

}  // namespace

Program Program::capture(const Target& target, std::size_t segment, const TableLayout& layout,
                         Form form) {
  return Recorder(target, layout, form).record(segment);
}

}  // namespace penstock
