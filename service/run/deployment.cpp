#include "service/run/deployment.hpp"

#include <algorithm>

#include "service/config/named_files.hpp"
#include "service/config/record_filter.hpp"
#include "service/run/tuning.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

SinkOptions options_of(const SinkConfig& sink, const SinkType& type) {
  std::vector<Condition> conditions;
  for (const auto& [path, wanted] : sink.where) conditions.push_back({path, {wanted}});
  const auto configured = record_filter(conditions, sink.skip_empty, sink.only_events);
  return {.name = sink.name,
          .inputs = sink.inputs,
          .accept = type.accepts ? type.accepts(configured) : configured};
}

struct Tally {
  std::size_t sources = 0;
  std::size_t pipelines = 0;
  std::size_t sinks = 0;

  /// Appends such as `started 2 sources, 1 sink`, unless all are 0.
  void describe(const std::string& verb, std::vector<std::string>& phrases) const {
    std::vector<std::string> counts;
    if (sources > 0) counts.push_back(counted(sources, "source"));
    if (pipelines > 0) counts.push_back(counted(pipelines, "pipeline"));
    if (sinks > 0) counts.push_back(counted(sinks, "sink"));
    if (!counts.empty()) phrases.push_back(verb + " " + join(counts, ", "));
  }
};

/// The pipelines of `parts` that `others` does not have.
std::vector<Pipeline*> pipelines_only_in(const Deployment::Parts& parts,
                                         const Deployment::Parts& others) {
  std::vector<Pipeline*> pipelines;
  for (const auto& [name, part] : parts.pipelines) {
    const auto other = others.pipelines.find(name);
    if (other != others.pipelines.end() && other->second.pipeline == part.pipeline) continue;
    pipelines.push_back(part.pipeline.get());
  }
  return pipelines;
}

}  // namespace

Deployment::Deployment(const Registry& registry, RuntimeOptions options, std::string trace_path)
    : registry_(registry), trace_path_(std::move(trace_path)), runtime_(std::move(options)) {}

// What fails most often, and leaves nothing behind, comes first.
Deployment::Parts Deployment::prepare(const Config& config, FileWatch& watch) {
  const auto device_of = [&](const PipelineConfig& pipeline) {
    return devices_.open_for(pipeline, config.service);
  };
  std::ranges::for_each(config.pipelines, device_of);
  if (!trace_ && !trace_path_.empty()) trace_ = std::make_unique<TraceFile>(trace_path_);
  Parts parts;
  std::string subject;
  try {
    for (const SinkConfig& sink : config.sinks) {
      subject = "sink " + in_quotes(sink.name);
      parts.sinks[sink.name] = prepare_sink(sink, watch);
    }
    for (const PipelineConfig& pipeline : config.pipelines) {
      subject = "pipeline " + in_quotes(pipeline.name);
      try {
        parts.pipelines[pipeline.name] = prepare_pipeline(pipeline, device_of(pipeline), watch);
      } catch (const NeedsCpu& error) {
        PipelineConfig kept_off = pipeline;
        kept_off.why_cpu_only = error.what();
        if (device_of(kept_off)->is_gpu()) throw;
        parts.pipelines[pipeline.name] = prepare_pipeline(pipeline, device_of(kept_off), watch);
      }
    }
  } catch (const std::exception& error) {
    throw std::runtime_error(concat(subject, ": ", error.what()));
  }
  return parts;
}

Deployment::SinkPart Deployment::prepare_sink(const SinkConfig& config, FileWatch& watch) {
  const SinkType& type = registry_.sinks().at(config.type);
  std::vector<NamedFile> files = named_files(type.params, config.params);
  std::erase_if(files, std::not_fn(&NamedFile::is_credential));  // It writes the others.
  SinkPart part{config, watch.digest(files)};
  const auto running = parts_.sinks.find(config.name);
  if (running == parts_.sinks.end() || running->second.config.type != config.type ||
      running->second.config.params != config.params || running->second.files != part.files) {
    part.opened = runtime_.open_sink(options_of(config, type), type.make(config.params));
  }
  return part;
}

Deployment::PipelinePart Deployment::prepare_pipeline(PipelineConfig config,
                                                      const std::shared_ptr<Device>& device,
                                                      FileWatch& watch) {
  config.device = device->id();
  Digests files;
  for (const StageConfig& stage : config.stages) {
    files.merge(watch.digest(named_files(registry_.stages().at(stage.type).params, stage.params)));
  }
  const auto running = parts_.pipelines.find(config.name);
  const bool has_run = running != parts_.pipelines.end();
  const bool has_same_files = has_run && running->second.files == files;
  if (has_same_files && running->second.config == config) return running->second;
  StageGraph graph = build_graph(config, registry_);
  if (has_same_files && are_built_alike(running->second.config, config, registry_)) {
    return {std::move(config), std::move(files), running->second.pipeline,
            std::make_shared<StageGraph>(std::move(graph))};
  }
  PipelineOptions options{.name = config.name,
                          .priority = config.priority,
                          .lanes = config.lanes,
                          .max_batch = config.max_batch};
  if (trace_) options.on_job = trace_->add_pipeline(config.name, graph);
  // The last to let go may be any thread, and only the one that makes changes may remove it.
  std::shared_ptr<Pipeline> pipeline(
      &runtime_.add_pipeline(std::move(options), std::move(graph), device), [this](Pipeline* own) {
        const std::scoped_lock lock(unused_mutex_);
        unused_.push_back(own);
      });
  pipeline->set_paused(has_run && running->second.pipeline->stats().paused);
  return {std::move(config), std::move(files), std::move(pipeline)};
}

// The sources that go write their last records to the old sinks, and those that come write their
// first to the new.
std::string Deployment::commit(Parts parts, const Plan& plan) {
  const std::vector<Pipeline*> built = pipelines_only_in(parts, parts_);
  SinkChange sinks{.spare = pipelines_only_in(parts_, parts)};
  Tally stopped{supervisor_.make_way(plan), sinks.spare.size()};

  for (const auto& [name, part] : parts_.sinks) {
    if (!parts.sinks.contains(name)) sinks.remove.push_back(name);
    if (!parts.sinks.contains(name) || parts.sinks[name].opened) ++stopped.sinks;
  }
  for (auto& [name, part] : parts.sinks) {
    if (part.opened) {
      sinks.install.push_back(std::move(part.opened));
    } else if (part.config != parts_.sinks.at(name).config) {
      sinks.reroute.push_back(options_of(part.config, registry_.sinks().at(part.config.type)));
    }
  }
  runtime_.change_sinks(sinks);

  for (const Pipeline* pipeline : built) {
    log(LogLevel::info, "pipeline ", in_quotes(pipeline->name()), ": on ", pipeline->device().id(),
        " (", pipeline->device().model(), "), ", counted(pipeline->lanes(), "lane"), ", at most ",
        counted(pipeline->max_batch(), "item"), " in a job");
  }
  {
    const std::scoped_lock lock(parts_mutex_);
    parts_ = std::move(parts);
  }
  const Supervisor::Updates updates = supervisor_.update(plan);
  stopped.sources += updates.stopped;
  runtime_.change_sinks({});
  const Tally started{supervisor_.start(plan), built.size(), sinks.install.size()};

  std::vector<std::string> phrases;
  stopped.describe("stopped", phrases);
  started.describe("started", phrases);
  Tally{.sources = updates.updated}.describe("updated", phrases);
  Tally{.sinks = sinks.reroute.size()}.describe("rerouted", phrases);
  return phrases.empty() ? "nothing restarted" : join(phrases, "; ");
}

void Deployment::follow(const Plan& plan) {
  supervisor_.make_way(plan);
  supervisor_.update(plan);
  supervisor_.start(plan);
}

void Deployment::sweep() {
  std::unique_lock lock(unused_mutex_);
  const std::vector<Pipeline*> unused = std::exchange(unused_, {});
  lock.unlock();
  for (Pipeline* pipeline : unused) runtime_.remove_pipeline(*pipeline);
  runtime_.change_sinks({});
}

void Deployment::inspect(const std::function<void(const Running&)>& look) const {
  std::vector<std::shared_ptr<Pipeline>> held;
  std::vector<Pipeline*> pipelines;
  std::unique_lock lock(parts_mutex_);
  for (const auto& [name, part] : parts_.pipelines) {
    pipelines.push_back(held.emplace_back(part.pipeline).get());
  }
  lock.unlock();
  look({pipelines, supervisor_.sources()});
}

}  // namespace penstock
