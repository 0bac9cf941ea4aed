#include "pipeline/schedule/program.hpp"

#include <algorithm>
#include <functional>
#include <optional>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Each has 16 KiB under way. Half as many already fill a PCIe 5 link.
constexpr std::uint32_t kWideBlocks = 32;

/// Gathers work into as few graphs as the form allows.
class Recorder {
 public:
  Recorder(const Program::Target& target, Program::Form form)
      : target_(target),
        memory_(target.memory),
        stream_(target.stream),
        layout_(target.layout),
        stamps_ends_(target.plan.options.timing),
        stamps_stages_(stamps_ends_ && form != Program::Form::plain),
        splits_(form == Program::Form::split),
        is_wide_(form == Program::Form::wide) {}

  Program record() && {
    add_gather();
    for (const StageLaunch& launch : target_.stages) add_stage(launch);
    add_write_back();
    cut();
    program_.quick_steps = first_slow_step_.value_or(program_.steps.size());
    return std::move(program_);
  }

 private:
  using Kind = Program::Step::Kind;

  void add_gather() {
    const Gather gather{
        .table = {memory_.host_table.data(), memory_.table.data(), layout_.bytes},
        .items = memory_.gather_list.as<Copy>(),
        .max_items = target_.gathers_items ? layout_.max_items : 0,
        .blocks_per_item = is_wide_ ? kWideBlocks : 1,
        .timed = stamps_ends_ ? memory_.transfer_state.as<TransferState>() : nullptr};
    pending_.emplace_back([this, gather] { stream_.gather(gather); });
    end_span(Span::Kind::upload, -1);
  }

  void add_stage(const StageLaunch& launch) {
    const int stage = launch.stage();
    const StageGraph::Node& node = target_.plan.graph.node(stage);
    const bool is_cut_out = splits_ && node.needs.state_bytes > 0;
    if (is_cut_out) {
      add_step({.kind = Kind::wait, .stage = stage});
      end_span(Span::Kind::wait, stage);
    } else if (after_record_) {
      begin_span();
    }

    if (node.needs.capturable) {
      pending_.emplace_back([&launch] { launch.enqueue(); });
    } else {
      pending_.emplace_back([&launch] { launch.enqueue(&DeviceStage::enqueue_captured_part); });
      add_step({.kind = Kind::enqueue, .stage = stage, .launch = &launch});
      if (!first_slow_step_) first_slow_step_ = program_.steps.size() - 1;
    }
    if (node.needs.state_bytes > 0) first_slow_step_.reset();
    end_span(Span::Kind::stage, stage);

    if (is_cut_out) add_step({.kind = Kind::record, .stage = stage});
    after_record_ = is_cut_out;
  }

  void add_write_back() {
    if (after_record_) begin_span();
    if (std::ranges::any_of(target_.stages, [this](const StageLaunch& launch) {
          return layout_.copies_results(target_.plan.graph.node(launch.stage()).needs);
        })) {
      add_step({.kind = Kind::download});
    }
    auto* header = memory_.table.as<TableHeader>();
    const WriteBack back{.results = reinterpret_cast<const Copy*>(header + 1),
                         .count = layout_.result_count,
                         .max_bytes = layout_.result_bytes,
                         .ticket = &header->ticket,
                         .state = memory_.transfer_state.as<TransferState>(),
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
    ++program_.launches;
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
  const bool is_wide_;

  Program program_;
  std::vector<std::function<void()>> pending_;
  std::size_t last_stamp_ = LaneMemory::kGatherStamp;
  std::optional<std::size_t> first_slow_step_;
  bool after_record_ = false;
};

}  // namespace

StageLaunch::StageLaunch(const StageGraph::Node& node, int stage, Stream& stream,
                         const LaneMemory& memory, const TableLayout& layout, std::size_t place)
    : node_(&node), stage_(stage), stream_(&stream) {
  entries = memory.table.data() + layout.entry_offsets[place];
  count = &memory.table.as<TableHeader>()->count;
  max_items = layout.max_items;
  max_rows = layout.max_rows;
  output = memory.outputs[stage].data();
  scratch = memory.scratch[stage].data();
  if (const int first = node.inputs.front(); first >= 0) input = memory.outputs[first].data();
  try {
    resource_ = node.on_device->set_up(*this);
  } catch (const std::exception& error) {
    throw std::runtime_error(concat("stage ", node.name, ": ", error.what()));
  }
  resource = resource_.get();
}

void StageLaunch::enqueue(void (DeviceStage::*part)(const Launch&) const) const {
  stream_->begin_range(node_->name);
  try {
    (node_->on_device->*part)(*this);
  } catch (const std::exception& error) {
    stream_->end_range();
    throw std::runtime_error(concat("stage ", node_->name, ": ", error.what()));
  }
  stream_->end_range();
}

Program Program::capture(const Target& target, Form form) {
  return Recorder(target, form).record();
}

}  // namespace penstock
