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

std::span<const Value> gather_inputs(const StageGraph& graph, const StageGraph::Node& node,
                                     Parcel& parcel, std::size_t index) {
  const Step& step = parcel.steps[index];
  parcel.inputs.clear();
  for (const int input : node.inputs) {
    if (input != StageGraph::kSource) {
      for (const Value record : parcel.records(index, input)) parcel.inputs.push_back(record);
    } else if (step.kind == Step::Kind::item && gives_records(graph.source.kind)) {
      const Value::Iterator end(step.item.data + step.item.bytes);
      for (Value::Iterator at(step.item.data); at != end; ++at) parcel.inputs.push_back(*at);
    }
  }
  if (!step.after_change) return parcel.inputs;
  parcel.restated.clear();
  Emitter emitter(parcel.restated);
  for (const int input : node.inputs) {
    const HostStage* stage = input == StageGraph::kSource ? nullptr : graph.node(input).on_host;
    if (stage) stage->restate(parcel.source->host_locals[input].local.get(), emitter);
  }
  parcel.restated.close_all();
  for (const Value record : parcel.restated) parcel.inputs.push_back(record);
  return parcel.inputs;
}

void run_stage(const StageGraph& graph, Parcel& parcel, std::size_t index, int stage) {
  const StageGraph::Node& node = graph.node(stage);
  const Step& step = parcel.steps[index];
  SourceLocal* local = parcel.source->host_locals[stage].local.get();
  if (step.kind == Step::Kind::closing) {
    if ((step.closing.stages & stage_bit(stage)) == 0) return;
    // It first reads what the stages before it have given in closing.
    parcel.make_records(index, stage, [&](Emitter& emitter) {
      const auto inputs = gather_inputs(graph, node, parcel, index);
      if (!inputs.empty()) node.on_host->process({step.item, inputs, local}, emitter);
      step.closing.apply(node, local, emitter);
    });
    return;
  }
  if (parcel.inherits_failure(index, stage, node)) return;
  // The stages that give values raise the events, and wait for a whole picture.
  if (step.item.damaged && node.output.kind == Kind::values) return;
  const std::int64_t begin_ns = parcel.times_stages ? steady_ns() : 0;
  parcel.make_records(index, stage, [&](Emitter& emitter) {
    node.on_host->process({step.item, gather_inputs(graph, node, parcel, index), local,
                           step.after_restart, step.after_gap, step.rate_hz},
                          emitter);
  });
  if (parcel.times_stages) parcel.spent_ns[stage] += steady_ns() - begin_ns;
}

}  // namespace

void run_host_stages(const StageGraph& graph, Parcel& parcel) {
  for (std::size_t index = 0; index < parcel.steps.size(); ++index) {
    const Step::Kind kind = parcel.steps[index].kind;
    if (kind != Step::Kind::item && kind != Step::Kind::closing) continue;
    for (int stage = 0; stage < std::ssize(graph.nodes); ++stage) {
      if (graph.node(stage).on_host) run_stage(graph, parcel, index, stage);
    }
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
