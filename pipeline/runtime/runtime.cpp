#include "pipeline/runtime/runtime.hpp"

#include <algorithm>
#include <list>

#include "pipeline/api/history.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/deliver/sink_set.hpp"
#include "pipeline/memory/trimmer.hpp"
#include "pipeline/plan/opening.hpp"
#include "pipeline/runtime/running_pipeline.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

struct RunningDevice {
  RunningDevice(DeviceParts own, const RuntimeOptions& options)
      : parts(std::move(own)),
        dispatcher(*parts.device, options),
        trimmer({parts.pinned, parts.memory}, parts.pictures) {}

  DeviceParts parts;
  Dispatcher dispatcher;
  Trimmer trimmer;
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
  std::shared_ptr<EncoderPool> encoders = std::make_shared<EncoderPool>();
  mutable std::mutex mutex;  ///< Around the sinks, and changes to the lists.
  std::list<RunningDevice> devices;
  SinkSet sinks;
  std::list<RunningPipeline> pipelines;
  std::vector<Pipeline*> spared;  ///< By the last change of sinks.

  /// With the lock held. Any of `put_out` may be null.
  void publish_sinks(const std::vector<SinkRunner*>& put_out) {
    for (RunningPipeline& pipeline : pipelines) {
      pipeline.feeds.set(std::ranges::count(spared, &pipeline) > 0
                             ? sinks.with_current_watchers(*pipeline.feeds.take().list)
                             : sinks.feeds_of(pipeline.name()));
      pipeline.intake.delivery_bell.ring();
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
                                      parts_->options.state_dir, parts_->encoders);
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
  const bool had_spared = !std::exchange(parts_->spared, change.spare).empty();
  if (!had_spared && change.remove.empty() && change.reroute.empty() && change.install.empty())
    return;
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
  auto& devices = parts_->devices;
  auto running = std::ranges::find(devices, device,
                                   [](const RunningDevice& each) { return each.parts.device; });
  if (running == devices.end()) {
    const std::lock_guard lock(parts_->mutex);
    running = devices.emplace(devices.end(), parts_for(device, parts_->pinned, parts_->options),
                              parts_->options);
  }
  device->enter();
  const Limits limits = open_stages(graph, options, running->parts, parts_->options);
  std::list<RunningPipeline> made;
  RunningPipeline& pipeline = made.emplace_back(std::move(options), std::move(graph), limits,
                                                running->parts, running->dispatcher);
  {
    const std::lock_guard lock(parts_->mutex);
    parts_->pipelines.splice(parts_->pipelines.end(), made);
    pipeline.feeds.set(parts_->sinks.feeds_of(pipeline.name()));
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
             [&] { return running->intake.sources().empty(); });
  // A sink that records the sources announces its last files through this pipeline.
  wait_until(std::chrono::steady_clock::now() + 1s, [&] {
    return parts_->all_sinks([](const SinkRunner& sink) {
      return !sink.as<TakesPackets>() || sink.is_idle();
    }) && running->intake.mailbox->is_settled();
  });
  running->dispatcher.remove(running->scheduler);
  running->plan.device->enter();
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
    return std::ranges::all_of(
        parts_->pipelines, [](const auto& pipeline) { return pipeline.intake.sources().empty(); });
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
      return pipeline.intake.mailbox->is_settled();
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
  for (const SinkFeed& feed : parts_->sinks.installed()) {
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
  for (const SinkFeed& feed : parts_->sinks.installed()) {
    auto* sink = feed.sink->as<GivesMeasures>();
    if (!sink) continue;
    // A sink does not know its inputs, and a 0 for a stage that it does not read would never rise.
    const auto is_unread = [&](const Measure& each) {
      return each.kind == Measure::Kind::events_total && each.value == 0 &&
             std::ranges::any_of(each.labels, [&](const auto& label) {
               return label.first == "stage" &&
                      !feed.inputs.contains({source.info().pipeline, label.second});
             });
    };
    const std::ptrdiff_t first = std::ssize(measures);
    sink->measure(source.info(), measures);
    measures.erase(std::remove_if(measures.begin() + first, measures.end(), is_unread),
                   measures.end());
  }
  if (!measures.empty() && source.stats().state != SourceState::up) {
    std::erase_if(measures, [](const Measure& each) { return each.kind == Measure::Kind::value; });
  }
  return measures;
}

std::map<std::string, std::shared_ptr<const KeepsHistory>> Runtime::histories() const {
  std::map<std::string, std::shared_ptr<const KeepsHistory>> histories;
  const std::lock_guard lock(parts_->mutex);
  for (const SinkFeed& feed : parts_->sinks.installed()) {
    if (const auto* sink = feed.sink->as<KeepsHistory>()) {
      histories.try_emplace(feed.sink->name(), feed.sink, sink);
    }
  }
  return histories;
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
