#include "service/http/status.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/setting_json.hpp"
#include "service/version.hpp"

namespace penstock {
namespace {

using Json = nlohmann::ordered_json;

const std::int64_t kStartNs = steady_ns();

Json json_of(const Setting& setting) {
  return as_json<Json>(setting);
}

Json json_of(const HistogramStats& histogram) {
  return {{"bounds", histogram.bounds}, {"counts", histogram.counts}, {"sum", histogram.sum}};
}

Json json_of(const StageGraph& graph, const StageGraph::Node& node, const StageStats& stats) {
  Json inputs = Json::array();
  for (const int input : node.inputs) {
    inputs.push_back(input == StageGraph::kSource ? "source" : graph.node(input).name);
  }
  Json stage{{"name", node.name},
             {"type", node.type->name},
             {"inputs", std::move(inputs)},
             {"gives", describe(node.output)},
             {"runs_on", node.on_device ? "device" : "host"},
             {"seconds", json_of(stats.seconds)},
             {"errors", stats.errors}};
  const Setting facts = node.stage->facts();
  for (const auto& [key, value] : facts.table()) stage.emplace(key, json_of(value));
  return stage;
}

Json json_of(const Pipeline& pipeline) {
  const PipelineStats stats = pipeline.stats();
  const StageGraph& graph = pipeline.graph();
  Json stages = Json::array();
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    stages.push_back(json_of(graph, graph.nodes[i], stats.stages.at(i)));
  }
  return {{"name", pipeline.name()},
          {"takes", name_of(graph.source.kind)},
          {"device", pipeline.device().id()},
          {"device_model", pipeline.device().model()},
          {"lanes", pipeline.lanes()},
          {"paused", stats.paused},
          {"seconds",
           {{"busy", stats.time.busy_s},
            {"intra_job_gap", stats.time.intra_job_gap_s},
            {"inter_job_gap", stats.time.inter_job_gap_s},
            {"starved", stats.time.starved_s}}},
          {"latency_seconds", json_of(stats.latency_seconds)},
          {"arrival_latency_seconds", json_of(stats.arrival_latency_seconds)},
          {"batch_size", json_of(stats.batch_size)},
          {"stages", std::move(stages)}};
}

Json json_of(const std::string& stage, const Figures& figures) {
  Json lines = Json::array();
  for (const auto& [name, from, to, classes, to_left, to_right] : figures.lines) {
    Json& line = lines.emplace_back(Json{{"name", name}, {"from", from}, {"to", to}});
    if (!classes.empty()) line["classes"] = classes;
    if (!to_left.empty()) line["to_left"] = to_left;
    if (!to_right.empty()) line["to_right"] = to_right;
  }
  Json zones = Json::array();
  for (const auto& [name, polygon, min_dwell_s, classes] : figures.zones) {
    Json& zone = zones.emplace_back(
        Json{{"name", name}, {"polygon", polygon}, {"min_dwell_s", min_dwell_s}});
    if (!classes.empty()) zone["classes"] = classes;
  }
  return {{"stage", stage}, {"lines", std::move(lines)}, {"zones", std::move(zones)}};
}

Json json_of(const WatchedSource& source) {
  const SourceInfo& info = source.attachment->info();
  const SourceStats stats = source.attachment->stats();
  Json dropped = Json::object();
  for (std::size_t i = 0; i < kDropReasons; ++i) {
    dropped[name_of(static_cast<DropReason>(i))] = stats.dropped.at(i);
  }
  Json counting = Json::array();
  const CurrentStages::List stages = info.stages.get();
  for (const StageInfo& stage : *stages) {
    if (stage.outline.figures) counting.push_back(json_of(stage.name, *stage.outline.figures));
  }
  return {{"name", info.name},
          {"type", info.type},
          {"pipeline", info.pipeline},
          {"labels", info.labels},
          {"state", name_of(stats.state)},
          {"detail", stats.detail},
          {"decoder", stats.decoder},
          {"decoding", name_of(stats.decoding)},
          {"received", stats.received},
          {"processed", stats.processed},
          {"dropped", std::move(dropped)},
          {"in_flight", stats.in_flight},
          {"damaged", stats.damaged},
          {"missing", stats.missing},
          {"reconnects", source.reconnects},
          {"counting", std::move(counting)}};
}

Json json_of(const SinkStats& sink) {
  return {
      {"name", sink.name}, {"up", sink.up}, {"records", sink.written}, {"dropped", sink.dropped}};
}

Json json_of(const DecoderStats& stats) {
  return {{"device", stats.device},
          {"decoder", stats.decoder},
          {"threads", stats.threads},
          {"load_ratio", stats.load_ratio},
          {"frames", stats.frames},
          {"sessions", stats.lent_sessions},
          {"session_limit", stats.session_limit}};
}

template <class Range>
Json list_of(const Range& range) {
  Json list = Json::array();
  for (const auto& each : range) list.push_back(json_of(each));
  return list;
}

}  // namespace

std::string status_json(const Control& control) {
  Json pipelines = Json::array();
  std::vector<WatchedSource> sources;
  control.inspect([&](const Running& running) {
    for (const Pipeline* pipeline : running.pipelines) pipelines.push_back(json_of(*pipeline));
    sources.assign(running.sources.begin(), running.sources.end());
  });
  std::ranges::stable_sort(sources, {}, [](const WatchedSource& each) -> const std::string& {
    return each.attachment->info().name;
  });
  Json histories = Json::array();
  for (const auto& [name, sink] : control.runtime.histories()) histories.push_back(name);
  const MemoryStats memory = control.runtime.memory_stats();
  const Json status{
      {"version", version()},
      {"uptime_s", to_seconds(steady_ns() - kStartNs)},
      {"trouble", control.runtime.trouble()},
      {"memory_bytes", {{"pinned", memory.pinned_bytes}, {"device", memory.device_bytes}}},
      {"memory_limit_bytes",
       {{"pinned", memory.pinned_limit_bytes}, {"device", memory.device_limit_bytes}}},
      {"decoders", list_of(control.registry.decoder_stats())},
      {"pipelines", std::move(pipelines)},
      {"sources", list_of(sources)},
      {"sinks", list_of(control.runtime.sink_stats())},
      {"histories", std::move(histories)}};
  return status.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace penstock
