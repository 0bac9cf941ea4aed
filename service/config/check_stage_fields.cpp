#include <map>

#include "service/config/check_fields.hpp"
#include "service/config/field_uses.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

void add_input_forms(const StageGraph::Node& node, const StageFields& fields,
                     std::vector<const Fields*>& forms) {
  for (const int input : node.inputs) {
    std::ranges::copy(fields.of(input).forms(), std::back_inserter(forms));
  }
}

/// A field path as it was written once, in a pipeline, a template or a source, with the records
/// that it meets in all the sources that have it.
struct Written {
  FieldUse use;
  std::string owner;  ///< The key of the first source that overrides with it, if any does.
  std::string prefix;
  std::vector<const Fields*> forms;
  const StageFields* last_met = nullptr;

  void meet(const StageGraph::Node& node, const StageFields& fields) {
    if (std::exchange(last_met, &fields) != &fields) add_input_forms(node, fields, forms);
  }
};

/// By what tells one from another.
using WrittenPaths = std::map<std::string, Written>;

Written& entry_for(WrittenPaths& paths, const PipelineConfig& pipeline,
                   const StageGraph::Node& node, const FieldUse& use, const SourceConfig* source) {
  const bool is_override = source && source->overrides[node.name][use.param].is_set();
  std::string identity = concat(is_override ? "" : in_quotes(pipeline.name), use.path.line,
                                in_quotes(node.name), use.key, in_quotes(use.path.text()));
  for (const auto& selector : use.selectors) identity += in_quotes(text_or_empty(selector.wanted));
  const auto [entry, is_new] = paths.try_emplace(identity);
  Written& written = entry->second;
  if (!is_new) return written;
  written.use = use;
  if (is_override) {
    written.owner = "sources." + source->name;
    written.prefix = concat(written.owner, ".stages.", node.name, '.');
  } else {
    const auto stage = std::ranges::find(pipeline.stages, node.name, &StageConfig::name);
    written.prefix = stage->key + '.';
  }
  return written;
}

void gather(WrittenPaths& paths, const PipelineFields& pipeline, const StageGraph::Node& node,
            const Setting& written_sources, bool takes_added) {
  const PipelineConfig& config = pipeline.draft->config;
  for (const auto& [source, stages] : pipeline.sources) {
    for (const FieldUse& use : field_uses(node.type->params, params_for(node, source))) {
      Written& written = entry_for(paths, config, node, use, source);
      // A source that is added may take it from the same template.
      const bool is_own =
          source && written_sources[source->name]["stages"][node.name][use.param].is_set();
      written.meet(node, takes_added && !is_own ? *pipeline.of_any : *stages);
    }
  }
  // Every source may have rules of its own in place of the pipeline's.
  for (const FieldUse& use : field_uses(node.type->params, node.params)) {
    Written& written = entry_for(paths, config, node, use, nullptr);
    if (!written.last_met) written.meet(node, *pipeline.of_any);
  }
}

/// Sources that come from one template follow each other, and share their fields.
void add_source(PipelineFields& pipeline, const StageGraph& graph, const SourceConfig& source) {
  const auto* last = pipeline.sources.empty() ? nullptr : &pipeline.sources.back();
  const bool is_alike = last && last->source->overrides == source.overrides &&
                        last->source->channel_names == source.channel_names;
  auto stages = is_alike ? last->stages : std::make_shared<const StageFields>(graph, &source);
  pipeline.sources.push_back({&source, std::move(stages)});
}

}  // namespace

std::vector<PipelineFields> pipeline_fields(Reading& reading,
                                            std::span<const PipelineDraft> pipelines,
                                            std::span<const SourceDraft> sources,
                                            bool takes_added) {
  // An earlier problem may have cost a source its overrides or its pipeline.
  const bool are_sources_sound = reading.problems.empty();
  std::vector<PipelineFields> all;
  for (const PipelineDraft& draft : pipelines) {
    all.push_back({.draft = &draft});
    if (!draft.graph) continue;
    reading.try_make({}, "pipelines." + draft.config.name, [&] {
      PipelineFields fields{&draft, std::make_shared<const StageFields>(*draft.graph, nullptr)};
      for (const SourceDraft& source : sources) {
        if (!are_sources_sound || source.config.pipeline != draft.config.name) continue;
        add_source(fields, *draft.graph, source.config);
      }
      if (takes_added || fields.sources.empty()) fields.sources.push_back({nullptr, fields.of_any});
      all.back() = std::move(fields);
    });
  }
  return all;
}

void check_stage_fields(Reading& reading, const Templates& templates,
                        std::span<const PipelineFields> pipelines, const Setting& written,
                        bool takes_added) {
  WrittenPaths paths;
  for (const PipelineFields& pipeline : pipelines) {
    if (!pipeline.of_any || !pipeline.draft->graph) continue;
    for (const StageGraph::Node& node : pipeline.draft->graph->nodes) {
      gather(paths, pipeline, node, written, takes_added);
    }
  }
  for (const auto& [identity, path] : paths) {
    const std::optional<Problem> problem = path.use.check(path.forms, path.prefix);
    if (!problem) continue;
    reading.problems.push_back(*problem);
    if (!path.owner.empty()) templates.take_blame(reading, reading.problems.size() - 1, path.owner);
  }
}

void check_own_stage_fields(Reading& reading, const StageGraph& graph, const SourceConfig& source,
                            const Setting& written) {
  const StageFields fields(graph, &source);
  for (const StageGraph::Node& node : graph.nodes) {
    std::vector<const Fields*> forms;
    add_input_forms(node, fields, forms);
    for (const FieldUse& use : field_uses(node.type->params, params_for(node, &source))) {
      if (!written["stages"][node.name][use.param].is_set()) continue;
      const std::string prefix = concat("sources.", source.name, ".stages.", node.name, '.');
      if (const auto problem = use.check(forms, prefix)) reading.problems.push_back(*problem);
    }
  }
}

}  // namespace penstock
