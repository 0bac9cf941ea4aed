#include "pipeline/runtime/runtime.hpp"

#include <algorithm>
#include <list>

#include "pipeline/runtime/delivery.hpp"
#include "pipeline/runtime/dispatcher.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

class RunningPipeline final : public Pipeline {
 public:
  RunningPipeline(PipelineOptions options, StageGraph graph, DeviceParts parts,
                  Doorbell& dispatcher, std::vector<SinkRunner*> sinks)
      : core(std::move(options), std::move(graph), std::move(parts), dispatcher, std::move(sinks)),
        scheduler(core),
        delivery(core) {}

  const std::string& name() const override { return core.options.name; }
  const Device& device() const override { return *core.device; }
  std::uint32_t lanes() const override { return core.limits.lanes; }
  std::uint32_t max_batch() const override { return core.limits.max_batch; }

  std::shared_ptr<Attachment> attach(SourceOptions options) override {
    auto source = std::make_shared<SourcePort>(core, std::move(options));
    const std::lock_guard lock(core.sources_mutex);
    source->scheduled.home = core.attached++ % core.limits.lanes;
    core.sources.emplace(source.get(), source);
    return source;
  }

  void set_paused(bool paused) override {
    core.paused = paused;
    core.dispatcher_bell.ring();
  }

  PipelineStats stats() const override {
    PipelineStats stats{.graph_launches = core.graph_launches.read(),
                        .graph_captures = core.graph_captures.read(),
                        .steals = core.steals.read(),
                        .uploaded_bytes = core.uploaded_bytes.read(),
                        .downloaded_bytes = core.downloaded_bytes.read(),
                        .host_copied_bytes = core.host_copied_bytes,
                        .paused = core.paused};
    delivery.read(stats);
    return stats;
  }

  std::vector<std::shared_ptr<SourcePort>> sources() const {
    const std::lock_guard lock(core.sources_mutex);
    std::vector<std::shared_ptr<SourcePort>> all;
    all.reserve(core.sources.size());
    for (const auto& entry : core.sources) all.push_back(entry.second);
    return all;
  }

  void detach_all() const {
    for (const auto& source : sources()) source->detach(SourceState::ended, "the service stopped");
  }

  void drop_queued() {
    for (const auto& source : sources()) source->ring.discard(DropReason::shutdown);
    core.flushing = true;
    core.dispatcher_bell.ring();
  }

  Core core;
  Scheduler scheduler;
  Delivery delivery;
};

struct RunningDevice {
  RunningDevice(DeviceParts own, const RuntimeOptions& options)
      : parts(std::move(own)), dispatcher(*parts.device, options.on_fault) {}

  DeviceParts parts;
  Dispatcher dispatcher;
};

template <class Condition>
bool wait_until(std::chrono::steady_clock::time_point deadline, Condition is_met) {
  while (!is_met()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

}  // namespace

struct Runtime::Parts {
  RuntimeOptions options;
  std::shared_ptr<Budget> pinned = std::make_shared<Budget>();
  std::shared_ptr<Budget> memory = std::make_shared<Budget>();
  mutable std::mutex mutex;  ///< Between adding to the lists and other threads' reading of them.
  std::list<RunningDevice> devices;
  std::list<SinkRunner> sinks;
  std::list<RunningPipeline> pipelines;
};

Runtime::Runtime(RuntimeOptions options) : parts_(std::make_unique<Parts>()) {
  parts_->pinned->limit_bytes = options.pinned_budget_bytes;
  parts_->options = std::move(options);
}

/// The threads stop in the order that data flows, and only then is anything freed.
Runtime::~Runtime() {
  for (const auto& pipeline : parts_->pipelines) pipeline.detach_all();
  for (auto& device : parts_->devices) device.dispatcher.stop();
  for (auto& pipeline : parts_->pipelines) {
    pipeline.drop_queued();
    pipeline.delivery.stop();
  }
  for (auto& sink : parts_->sinks) sink.stop();
}

void Runtime::add_sink(SinkOptions options, std::unique_ptr<Sink> sink) {
  std::list<SinkRunner> made;
  made.emplace_back(std::move(options), std::move(sink));
  const std::lock_guard lock(parts_->mutex);
  parts_->sinks.splice(parts_->sinks.end(), made);
}

Pipeline& Runtime::add_pipeline(PipelineOptions options, StageGraph graph,
                                const std::shared_ptr<Device>& device) {
  auto& devices = parts_->devices;
  auto running = std::ranges::find(devices, device,
                                   [](const RunningDevice& each) { return each.parts.device; });
  if (running == devices.end()) {
    const std::lock_guard lock(parts_->mutex);
    running = devices.emplace(
        devices.end(),
        DeviceParts{device, std::make_shared<Arena>(device, MemoryKind::pinned, parts_->pinned),
                    std::make_shared<Arena>(device, MemoryKind::device, parts_->memory)},
        parts_->options);
  }
  std::vector<SinkRunner*> readers;
  for (SinkRunner& sink : parts_->sinks) {
    const auto is_ours = [&](const auto& input) { return input.first == options.name; };
    if (std::ranges::any_of(sink.options().inputs, is_ours)) readers.push_back(&sink);
  }
  device->enter();
  RunningPipeline& pipeline =
      parts_->pipelines.emplace_back(std::move(options), std::move(graph), running->parts,
                                     running->dispatcher.bell(), std::move(readers));
  running->dispatcher.add(pipeline.scheduler);
  return pipeline;
}

bool Runtime::drain(std::chrono::milliseconds limit) {
  const auto start = std::chrono::steady_clock::now();
  for (auto& pipeline : parts_->pipelines) {
    pipeline.detach_all();
    pipeline.set_paused(false);
  }
  const auto all_retired = [this] {
    return std::ranges::all_of(parts_->pipelines,
                               [](const auto& pipeline) { return pipeline.sources().empty(); });
  };
  if (!wait_until(start + limit / 2, all_retired)) {
    for (auto& pipeline : parts_->pipelines) pipeline.drop_queued();
  }
  return wait_until(start + limit, [&] { return all_retired() && sinks_idle(); });
}

bool Runtime::sinks_idle() const {
  const std::lock_guard lock(parts_->mutex);
  return std::ranges::all_of(parts_->sinks, &SinkRunner::is_idle);
}

std::string Runtime::trouble() const {
  const std::lock_guard lock(parts_->mutex);
  for (const auto& device : parts_->devices) {
    if (std::string trouble = device.dispatcher.trouble(); !trouble.empty()) return trouble;
  }
  return "";
}

std::vector<SinkStats> Runtime::sink_stats() const {
  const std::lock_guard lock(parts_->mutex);
  std::vector<SinkStats> stats;
  for (const SinkRunner& sink : parts_->sinks) stats.push_back(sink.stats());
  return stats;
}

std::vector<Measure> Runtime::measures(const Attachment& source) const {
  std::vector<Measure> measures;
  const std::lock_guard lock(parts_->mutex);
  for (const SinkRunner& sink : parts_->sinks) sink.measure(source.info(), measures);
  if (!measures.empty() && source.stats().state != SourceState::up) {
    std::erase_if(measures, [](const Measure& each) { return each.kind == Measure::Kind::value; });
  }
  return measures;
}

MemoryStats Runtime::memory_stats() const {
  MemoryStats stats{.pinned_bytes = parts_->pinned->used_bytes,
                    .device_bytes = parts_->memory->used_bytes};
  const std::lock_guard lock(parts_->mutex);
  for (const auto& device : parts_->devices) {
    stats.lent_bytes += device.parts.pinned->lent_bytes() + device.parts.memory->lent_bytes();
  }
  return stats;
}

}  // namespace penstock
