#include "pipeline/deliver/host_pool.hpp"

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/thread.hpp"
#include "pipeline/intake/source_port.hpp"

namespace penstock {
namespace {

using Step = Parcel::Step;

/// Even on two cores, a few slow sources must leave a thread for the others.
constexpr unsigned kLeastThreads = 4;
constexpr unsigned kMostThreads = 16;

/// Adds them to `parcel.inputs`.
void gather_inputs(const StageGraph& graph, const StageGraph::Node& node, Parcel& parcel,
                   std::size_t index) {
  const Step& step = parcel.steps[index];
  for (const int input : node.inputs) {
    if (input != StageGraph::kSource) {
      for (const Value record : parcel.records(index, input)) parcel.inputs.push_back(record);
    } else if (step.kind == Step::Kind::item && gives_records(graph.source.kind)) {
      const Value::Iterator end(step.item.data + step.item.bytes);
      for (Value::Iterator at(step.item.data); at != end; ++at) parcel.inputs.push_back(*at);
    }
  }
  if (!step.asks_to_restate() || !node.type->only_remarks) return;
  parcel.restated.clear();
  Emitter emitter(parcel.restated);
  for (const int input : node.inputs) {
    const HostStage* stage = input == StageGraph::kSource ? nullptr : graph.node(input).on_host;
    if (stage) stage->restate(parcel.source->host_locals[input].local.get(), emitter);
  }
  parcel.restated.close_all();
  for (const Value record : parcel.restated) parcel.inputs.push_back(record);
}

HostStage::Input input_for(const Step& step, std::span<const Value> records, SourceLocal* local) {
  return {.item = step.item,
          .records = records,
          .local = local,
          .after_restart = step.after_restart,
          .after_gap = step.after_gap,
          .block_format = step.block_format ? &*step.block_format : nullptr,
          .frame_format = step.format ? &*step.format : nullptr};
}

/// Whether a stage has anything to do at a step.
bool is_due(const StageGraph::Node& node, Parcel& parcel, std::size_t index, int stage) {
  const Step& step = parcel.steps[index];
  if (step.kind == Step::Kind::closing) return (step.closing.stages & stage_bit(stage)) != 0;
  if (step.kind != Step::Kind::item || parcel.inherits_failure(index, stage, node)) return false;
  // The stages that give values raise the events, and wait for a whole picture.
  return !step.item.damaged || node.output.kind != Kind::values;
}

/// Shows a stage what it is about to get at the steps from `first` up to `end`.
void look_ahead(const StageGraph& graph, Parcel& parcel, std::size_t first, std::size_t end,
                int stage) {
  const StageGraph::Node& node = graph.node(stage);
  std::vector<std::pair<std::size_t, std::size_t>> ends;  // A step, and the end of its inputs.
  parcel.inputs.clear();
  for (std::size_t index = first; index < end; ++index) {
    if (!is_due(node, parcel, index, stage)) continue;
    const std::size_t before = parcel.inputs.size();
    gather_inputs(graph, node, parcel, index);
    if (parcel.steps[index].kind == Step::Kind::item || parcel.inputs.size() > before) {
      ends.emplace_back(index, parcel.inputs.size());
    }
  }
  std::vector<HostStage::Input> inputs;
  inputs.reserve(ends.size());
  for (std::size_t from = 0; const auto& [index, to] : ends) {
    inputs.push_back(input_for(parcel.steps[index],
                               std::span(parcel.inputs).subspan(from, to - from),
                               parcel.source->host_locals[stage].local.get()));
    from = to;
  }
  if (!inputs.empty()) node.on_host->look_ahead(inputs);
}

void run_stage(const StageGraph& graph, Parcel& parcel, std::size_t first, std::size_t end,
               int stage) {
  const StageGraph::Node& node = graph.node(stage);
  SourceLocal* local = parcel.source->host_locals[stage].local.get();
  const std::int64_t begin_ns = parcel.times_stages ? steady_ns() : 0;
  try {
    if (node.on_host->looks_ahead()) look_ahead(graph, parcel, first, end, stage);
  } catch (const std::exception& error) {
    for (std::size_t index = first; index < end; ++index) parcel.fail(index, stage, error.what());
    return;
  }
  for (std::size_t index = first; index < end; ++index) {
    if (!is_due(node, parcel, index, stage)) continue;
    const Step& step = parcel.steps[index];
    parcel.make_records(index, stage, [&](Emitter& emitter) {
      parcel.inputs.clear();
      gather_inputs(graph, node, parcel, index);
      // In closing, it first reads what the stages before it have given then.
      const bool closes = step.kind == Step::Kind::closing;
      if (!closes || !parcel.inputs.empty()) {
        node.on_host->process(input_for(step, parcel.inputs, local), emitter);
      }
      if (closes) step.closing.apply(node, local, emitter);
    });
  }
  if (parcel.times_stages) parcel.spent_ns[stage] += steady_ns() - begin_ns;
}

}  // namespace

/// Each stage takes many steps in a row. The row ends at a step for which the stages restate, since
/// that must be what holds there.
void run_host_stages(const StageGraph& graph, Parcel& parcel) {
  for (std::size_t first = 0, end = 1; first < parcel.steps.size(); ++end) {
    if (end < parcel.steps.size() && !parcel.steps[end - 1].asks_to_restate()) continue;
    for (int stage = 0; stage < std::ssize(graph.nodes); ++stage) {
      if (graph.node(stage).on_host) run_stage(graph, parcel, first, end, stage);
    }
    first = end;
  }
}

HostPool::HostPool(const StageGraph& graph, Doorbell& bell) : graph_(graph), bell_(bell) {
  const unsigned count =
      std::clamp(std::thread::hardware_concurrency(), kLeastThreads, kMostThreads);
  try {
    while (threads_.size() < count) threads_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

HostPool::~HostPool() {
  stop();
}

void HostPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  threads_.clear();
}

void HostPool::submit(ParcelQueue& parcels) {
  if (parcels.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    waiting_.append(parcels);
  }
  has_work_.notify_one();
}

ParcelQueue HostPool::take_done() {
  if (!has_done_.load(std::memory_order_relaxed)) return {};
  const std::lock_guard lock(mutex_);
  has_done_ = false;
  return std::exchange(done_, {});
}

void HostPool::work() {
  name_this_thread("host stages");
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    Parcel& parcel = waiting_.pop();
    // Each wakes the next, so the delivery thread pays for one wake-up however many it submits.
    const bool has_more = !waiting_.empty();
    lock.unlock();
    if (has_more) has_work_.notify_one();
    run_host_stages(graph_, parcel);
    lock.lock();
    done_.push(parcel);
    const bool is_news = !has_done_.exchange(true);
    lock.unlock();
    if (is_news) bell_.ring();
    lock.lock();
  }
}

}  // namespace penstock
