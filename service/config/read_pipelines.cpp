#include <stdexcept>

#include "service/config/implied_stages.hpp"
#include "service/config/keys.hpp"
#include "service/config/reading.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// What its sources give; if it has none, samples if it sets `block` or its first stage takes them
/// and would not read video.
Kind source_kind(Reading& reading, const PipelineConfig& pipeline,
                 std::span<const SourceDraft> sources, std::span<const StageSpec> specs,
                 bool has_block) {
  const SourceDraft* first = nullptr;
  for (const SourceDraft& source : sources) {
    if (!source.type || source.config.pipeline != pipeline.name) continue;
    if (!first) first = &source;
    if (source.type->gives == first->type->gives) continue;
    reading.refuse(source.table, "sources." + source.config.name,
                   concat("gives ", name_of(source.type->gives), ", but the pipeline ",
                          in_quotes(pipeline.name), " gets ", name_of(first->type->gives), " from ",
                          in_quotes(first->config.name), "; give each kind a pipeline of its own"));
  }
  if (first) return first->type->gives;
  const auto& types = reading.registry.stages();
  const auto type = pipeline.stages.empty() ? types.end() : types.find(pipeline.stages[0].type);
  const bool takes_samples =
      type != types.end() && std::ranges::count(type->second.takes, Kind::samples) > 0;
  if (takes_samples && !has_block && would_read_video(specs.front())) return Kind::video;
  return takes_samples || (has_block && pipeline.stages.empty()) ? Kind::samples : Kind::video;
}

StageSpec read_stage(Reading& reading, const Setting& given, const std::string& key,
                     PipelineDraft& pipeline) {
  const std::size_t problems_before = reading.problems.size();
  const auto checked =
      reading.check_typed(reading.registry.stages(), "stage", stage_keys(), given, key);
  StageConfig stage{.name = text_or_empty(checked.common["name"]),
                    .type = text_or_empty(checked.common["type"]),
                    .params = checked.params,
                    .key = key};
  if (stage.name.empty()) stage.name = stage.type;
  stage.params.line = given.line;
  for (const Setting& input : checked.common["inputs"].list()) stage.inputs.push_back(input.text());
  if (!checked.type) pipeline.stages_are_known = false;
  pipeline.config.stages.push_back(stage);
  return {.name = stage.name.empty() ? key : stage.name,
          .type = reading.problems.size() == problems_before ? checked.type : nullptr,
          .params = stage.params,
          .inputs = stage.inputs,
          .key = key,
          .inputs_line = checked.common["inputs"].line};
}

/// A stage is named after its type, so an input that names none may mean the one whose type is
/// misspelt. The stages that have such an input are left unchecked.
void pass_over_unknown_inputs(std::vector<StageSpec>& specs) {
  for (StageSpec& spec : specs) {
    for (std::string& input : spec.inputs) {
      if (input == "source" || std::ranges::count(specs, input, &StageSpec::name) > 0) continue;
      input = "source";
      spec.type = nullptr;
    }
  }
}

/// A source's values must also work together with the pipeline's, and its pictures must suit the
/// stages that read them.
void try_overrides(Reading& reading, const StageGraph& graph, const std::string& stage,
                   const Setting& own, const std::string& key) {
  const auto node = std::ranges::find(graph.nodes, stage, &StageGraph::Node::name);
  Setting params = node->params;
  for (const auto& [name, value] : own.table()) params.set(name, value);
  reading.try_make(own, key, [&] {
    Shape shape = node->output;
    shape.fit = graph.make_stage(*node, params)->output().fit;
    if (shape.kind != Kind::picture || shape.fit == node->output.fit) return;
    const std::vector<int> only_this{static_cast<int>(node - graph.nodes.begin())};
    for (const StageGraph::Node& reader : graph.nodes) {
      try {
        if (reader.inputs == only_this) reader.type->make(reader.params, std::span(&shape, 1));
      } catch (const SettingError& error) {
        throw SettingError("fit", concat("does not suit ", in_quotes(reader.name), ", whose ",
                                         error.key, ' ', error.what()));
      }
    }
  });
}

std::string why_cpu_only(const StageGraph& graph) {
  for (const StageGraph::Node& node : graph.nodes) {
    try {
      if (node.on_device) node.on_device->check_device(true);
    } catch (const std::exception& error) {
      return concat("its stage \"", node.name, "\" does not run on a GPU: ", error.what());
    }
  }
  return "";
}

}  // namespace

PipelineDraft read_pipeline(Reading& reading, const std::string& name, const Setting& given,
                            std::span<const SourceDraft> sources) {
  const std::string key = "pipelines." + name;
  reading.check_name_of(given, key, name);
  const std::size_t problems_before = reading.problems.size();
  const Setting table = reading.checker.check(pipeline_keys(), given, key);
  PipelineDraft draft{
      .config = {.name = name,
                 .device = text_or_empty(table["device"]),
                 .priority = choice_of<Priority>(pipeline_keys(), table, "priority"),
                 .lanes = count_or_zero(table["lanes"]),
                 .max_batch = count_or_zero(table["max_batch"])},
      .stages_are_known = table["stages"].is_set() || reading.problems.size() == problems_before};

  std::vector<StageSpec> specs;
  for (const Setting& stage : table["stages"].list()) {
    specs.push_back(read_stage(reading, stage, concat(key, ".stages[", specs.size(), ']'), draft));
  }
  PipelineConfig& config = draft.config;
  config.takes = source_kind(reading, config, sources, specs, table["block"].line > 0);
  if (config.takes == Kind::samples) {
    config.block = count_or_zero(table["block"]);
  } else if (table["block"].line > 0) {
    reading.refuse(table["block"], key + ".block",
                   concat("is for samples, and this pipeline gets ", name_of(config.takes)));
  }
  if (config.takes == Kind::video) add_implied_stages(reading, config.stages, specs);
  if (!draft.stages_are_known) pass_over_unknown_inputs(specs);
  draft.graph =
      StageGraph::build({.kind = config.takes, .block = config.block}, specs, reading.problems);
  if (draft.graph) config.why_cpu_only = why_cpu_only(*draft.graph);
  return draft;
}

Setting read_overrides(Reading& reading, const Setting& given, const std::string& key,
                       const PipelineConfig& pipeline, const StageGraph* graph,
                       bool stages_are_known) {
  const std::vector<StageConfig>& stages = pipeline.stages;
  Setting overrides{Setting::Table{}};
  const Setting moved = with_gates_moved(given, stages);
  for (const auto& [name, values] : moved.table()) {
    const std::string stage_key = concat(key, '.', name);
    const auto stage = std::ranges::find(stages, name, &StageConfig::name);
    if (stage == stages.end()) {
      std::vector<std::string> names(stages.size());
      std::ranges::transform(stages, names.begin(), &StageConfig::name);
      if (stages_are_known) reading.refuse_name(values, stage_key, "stage", name, names);
      continue;
    }
    const auto type = reading.registry.stages().find(stage->type);
    if (type == reading.registry.stages().end()) continue;
    const std::size_t problems_before = reading.problems.size();
    overrides.set(name, reading.checker.check_overrides(type->second.params, values, stage_key));
    if (graph && reading.problems.size() == problems_before) {
      try_overrides(reading, *graph, name, overrides[name], stage_key);
    }
  }
  return overrides;
}

StageGraph build_graph(const PipelineConfig& pipeline, const Registry& registry) {
  std::vector<StageSpec> specs;
  specs.reserve(pipeline.stages.size());
  for (const StageConfig& stage : pipeline.stages) {
    specs.push_back({.name = stage.name,
                     .type = &registry.stages().at(stage.type),
                     .params = stage.params,
                     .inputs = stage.inputs,
                     .key = stage.key});
  }
  std::vector<Problem> problems;
  auto graph =
      StageGraph::build({.kind = pipeline.takes, .block = pipeline.block}, specs, problems);
  // A file that a stage reads may have changed since the configuration was checked.
  if (!graph) throw std::runtime_error(problems.at(0).key + ": " + problems.at(0).message);
  return std::move(*graph);
}

}  // namespace penstock
