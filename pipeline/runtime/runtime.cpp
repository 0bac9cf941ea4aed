#include "pipeline/runtime/runtime.hpp"

#include <algorithm>
#include <list>

#include "pipeline/api/log.hpp"
#include "pipeline/memory/picture_pool.hpp"
#include "pipeline/runtime/delivery.hpp"
#include "pipeline/runtime/dispatcher.hpp"
#include "pipeline/runtime/sink_set.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

class RunningPipeline final : public Pipeline {
 public:
  RunningPipeline(PipelineOptions options, StageGraph graph, DeviceParts parts,
                  Dispatcher& its_dispatcher)
      : dispatcher(its_dispatcher),
        core(std::move(options), std::move(graph), std::move(parts), dispatcher.bell(),
             dispatcher.submitter()),
        scheduler(core),
        delivery(core) {}

  const std::string& name() const override { return core.options.name; }
  const Device& device() const override { return *core.device; }
  const StageGraph& graph() const override { return core.graph; }
  std::uint32_t lanes() const override { return core.limits.lanes; }
  std::uint32_t max_batch() const override { return core.limits.max_batch; }

  std::shared_ptr<Attachment> attach(SourceOptions options) override {
    auto source = SourcePort::make(core, std::move(options));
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

  void detach_all(const std::string& detail = "the service stopped") const {
    for (const auto& source : sources()) source->detach(SourceState::ended, detail);
  }

  void drop_queued() {
    for (const auto& source : sources()) source->ring.discard(DropReason::shutdown);
    core.flushing = true;
    core.dispatcher_bell.ring();
  }

  Dispatcher& dispatcher;
  Core core;
  Scheduler scheduler;
  Delivery delivery;
};

struct RunningDevice {
  RunningDevice(DeviceParts own, const RuntimeOptions& options)
      : parts(std::move(own)), dispatcher(*parts.device, options) {}

  DeviceParts parts;
  Dispatcher dispatcher;
};

DeviceParts parts_for(const std::shared_ptr<Device>& device, std::shared_ptr<Budget> pinned_budget,
                      const RuntimeOptions& options) {
  const auto budget = std::make_shared<Budget>();
  budget->key = "device_memory_mb";
  if (device->is_gpu()) {
    budget->limit_bytes = options.device_budget_bytes > 0 ? options.device_budget_bytes
                                                          : device->memory_bytes() / 5 * 4;
  }
  const auto pinned = std::make_shared<Arena>(device, MemoryKind::pinned, std::move(pinned_budget));
  const auto memory = std::make_shared<Arena>(device, MemoryKind::device, budget);
  return {device, pinned, memory, budget, std::make_shared<PicturePool>(pinned, memory, budget)};
}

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
  mutable std::mutex mutex;  ///< Around the sinks, and changes to the lists.
  std::list<RunningDevice> devices;
  SinkSet sinks;
  std::list<RunningPipeline> pipelines;

  /// With the lock held. Any of `put_out` may be null.
  void publish_sinks(const std::vector<SinkRunner*>& put_out) {
    for (RunningPipeline& pipeline : pipelines) {
      pipeline.core.feeds.set(sinks.feeds_of(pipeline.name()));
      pipeline.core.delivery_bell.ring();
    }
    for (SinkRunner* sink : put_out) {
      if (sink) sink->leave();
    }
  }

  template <class Test>
  bool all_sinks(Test test) const {
    const std::lock_guard lock(mutex);
    return std::ranges::all_of(
        sinks.all(), [&](SinkRunner* sink) { return sink->options().is_watcher || test(*sink); });
  }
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
  for (SinkRunner* sink : parts_->sinks.all()) sink->stop();
}

OpenedSink Runtime::open_sink(SinkOptions options, std::unique_ptr<Sink> sink) const {
  return std::make_shared<SinkRunner>(std::move(options), std::move(sink),
                                      parts_->options.state_dir);
}

void Runtime::install_sink(const OpenedSink& sink) {
  const std::lock_guard lock(parts_->mutex);
  parts_->publish_sinks({parts_->sinks.install(sink)});
}

void Runtime::add_sink(SinkOptions options, std::unique_ptr<Sink> sink) {
  install_sink(open_sink(std::move(options), std::move(sink)));
}

void Runtime::change_sinks(const SinkChange& change) {
  const std::lock_guard lock(parts_->mutex);
  SinkSet& sinks = parts_->sinks;
  sinks.destroy_ended();
  if (change.remove.empty() && change.reroute.empty() && change.install.empty()) return;
  // All go out first, so that each new one waits for each old one.
  std::vector<SinkRunner*> put_out;
  put_out.reserve(change.remove.size() + change.install.size());
  for (const std::string& name : change.remove) put_out.push_back(sinks.remove(name, false));
  for (const OpenedSink& sink : change.install)
    put_out.push_back(sinks.remove(sink->name(), false));
  for (const SinkOptions& options : change.reroute) sinks.reroute(options);
  for (const OpenedSink& sink : change.install) sinks.install(sink);
  parts_->publish_sinks(put_out);
}

void Runtime::remove_sink(const std::string& name, bool is_watcher) {
  const std::lock_guard lock(parts_->mutex);
  parts_->publish_sinks({parts_->sinks.remove(name, is_watcher)});
}

Pipeline& Runtime::add_pipeline(PipelineOptions options, StageGraph graph,
                                const std::shared_ptr<Device>& device) {
  for (const StageGraph::Node& node : graph.nodes) {
    try {
      if (node.on_device) node.on_device->check_device(device->is_gpu());
    } catch (const std::exception& error) {
      throw std::runtime_error(concat("stage ", node.name, ": ", error.what()));
    }
  }
  auto& devices = parts_->devices;
  auto running = std::ranges::find(devices, device,
                                   [](const RunningDevice& each) { return each.parts.device; });
  if (running == devices.end()) {
    const std::lock_guard lock(parts_->mutex);
    running = devices.emplace(devices.end(), parts_for(device, parts_->pinned, parts_->options),
                              parts_->options);
  }
  device->enter();
  std::list<RunningPipeline> made;
  RunningPipeline& pipeline =
      made.emplace_back(std::move(options), std::move(graph), running->parts, running->dispatcher);
  {
    const std::lock_guard lock(parts_->mutex);
    parts_->pipelines.splice(parts_->pipelines.end(), made);
    pipeline.core.feeds.set(parts_->sinks.feeds_of(pipeline.name()));
  }
  running->dispatcher.add(pipeline.scheduler);
  return pipeline;
}

void Runtime::remove_pipeline(Pipeline& pipeline) {
  const auto running = std::ranges::find_if(
      parts_->pipelines, [&](const Pipeline& each) { return &each == &pipeline; });
  running->detach_all("its pipeline was removed");
  running->drop_queued();
  wait_until(std::chrono::steady_clock::time_point::max(),
             [&] { return running->sources().empty(); });
  // A sink that records the sources announces its last files through this pipeline.
  wait_until(std::chrono::steady_clock::now() + 1s, [&] {
    return parts_->all_sinks([](const SinkRunner& sink) {
      return !sink.wants_packets() || sink.is_idle();
    }) && running->core.mailbox->is_settled();
  });
  running->dispatcher.remove(running->scheduler);
  running->core.device->enter();
  std::list<RunningPipeline> removed;  // Declared first, so that it is destroyed after the lock.
  const std::lock_guard lock(parts_->mutex);
  removed.splice(removed.end(), parts_->pipelines, running);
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
  // One sink that is stuck must not keep the others from finishing their files.
  const auto for_closing = std::min<std::chrono::milliseconds>(limit / 4, 1s);
  const bool written =
      wait_until(start + limit - for_closing, [&] { return all_retired() && sinks_idle(); });
  parts_->all_sinks([](SinkRunner& sink) {
    sink.request_stop();
    return true;
  });
  return wait_until(start + limit,
                    [this] { return parts_->all_sinks(std::mem_fn(&SinkRunner::has_ended)); }) &&
         written;
}

/// A sink's last act may be an announcement, which then becomes another's work.
bool Runtime::sinks_idle() const {
  const auto are_idle = [this] { return parts_->all_sinks(std::mem_fn(&SinkRunner::is_idle)); };
  const auto are_announced = [this] {
    const std::lock_guard lock(parts_->mutex);
    return std::ranges::all_of(parts_->pipelines, [](const RunningPipeline& pipeline) {
      return pipeline.core.mailbox->is_settled();
    });
  };
  return are_idle() && are_announced() && are_idle();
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
  for (const Feed& feed : parts_->sinks.installed()) {
    if (!feed.sink->options().is_watcher) stats.push_back(feed.sink->stats());
  }
  return stats;
}

SinkStats Runtime::former_sinks() const {
  const std::lock_guard lock(parts_->mutex);
  return parts_->sinks.former();
}

std::vector<Measure> Runtime::measures(const Attachment& source) const {
  std::vector<Measure> measures;
  const std::lock_guard lock(parts_->mutex);
  for (const Feed& feed : parts_->sinks.installed()) feed.sink->measure(source.info(), measures);
  if (!measures.empty() && source.stats().state != SourceState::up) {
    std::erase_if(measures, [](const Measure& each) { return each.kind == Measure::Kind::value; });
  }
  return measures;
}

MemoryStats Runtime::memory_stats() const {
  MemoryStats stats{.pinned_bytes = parts_->pinned->used_bytes,
                    .pinned_limit_bytes = parts_->pinned->limit_bytes};
  const std::lock_guard lock(parts_->mutex);
  for (const auto& device : parts_->devices) {
    const Budget& budget = *device.parts.memory_budget;
    stats.device_bytes += budget.used_bytes;
    if (device.parts.device->is_gpu()) stats.device_limit_bytes += budget.limit_bytes;
    stats.lent_bytes += device.parts.pinned->lent_bytes() + device.parts.memory->lent_bytes();
  }
  return stats;
}

}  // namespace penstock
