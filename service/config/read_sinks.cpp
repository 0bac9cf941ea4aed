#include <filesystem>

#include "pipeline/api/source_path.hpp"
#include "service/config/file_glob.hpp"
#include "service/config/keys.hpp"
#include "service/config/reading.hpp"
#include "service/config/record_filter.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

using Inputs = decltype(SinkConfig::inputs);

Inputs default_inputs(std::span<const PipelineDraft> pipelines, SinkType::Reads reads) {
  const auto gives_objects = [](const StageGraph::Node& node) {
    return node.output.kind == Kind::objects;
  };
  const bool takes_all_events = reads == SinkType::Reads::all_events;
  Inputs inputs;
  for (const PipelineDraft& pipeline : pipelines) {
    const std::string& name = pipeline.config.name;
    if (reads == SinkType::Reads::results_and_health || takes_all_events) {
      inputs.emplace(name, kHealthStage);
    }
    if (!pipeline.graph) continue;
    const bool takes_objects = reads == SinkType::Reads::objects &&
                               std::ranges::any_of(pipeline.graph->nodes, gives_objects);
    for (const StageGraph::Node& node : pipeline.graph->nodes) {
      const bool is_result = !node.is_read && gives_records(node.output.kind);
      if (takes_objects ? gives_objects(node) : is_result) inputs.emplace(name, node.name);
      if (takes_all_events && !node.on_device) inputs.emplace(name, node.name);
    }
  }
  return inputs;
}

/// `yard.*` stands for that pipeline's stages; its health alone is `yard.health`.
Inputs matching_inputs(Reading& reading, const Setting& given, const std::string& key,
                       std::span<const PipelineDraft> pipelines) {
  const std::string& pattern = given.text();
  const std::string health(kHealthStage);
  Inputs inputs;
  std::vector<std::string> known{health};
  bool names_silent_stage = false;
  bool may_match = false;
  for (const PipelineDraft& draft : pipelines) {
    const std::string& pipeline = draft.config.name;
    if (glob_matches(pattern, health) ||
        (pattern.ends_with("." + health) && glob_matches(pattern, concat(pipeline, '.', health)))) {
      inputs.emplace(pipeline, health);
    }
    if (!draft.stages_are_known) {
      may_match = may_match || glob_matches(pattern.substr(0, pattern.rfind('.')), pipeline);
      continue;
    }
    for (const StageConfig& stage : draft.config.stages) {
      const std::string name = concat(pipeline, '.', stage.name);
      const bool matches = glob_matches(pattern, name);
      if (gives_records(reading.registry.stages().at(stage.type).gives)) {
        known.push_back(name);
        if (matches) inputs.emplace(pipeline, stage.name);
      } else if (matches) {
        names_silent_stage = true;
      }
    }
  }
  if (inputs.empty() && !may_match) {
    const char* fault = names_silent_stage ? " gives no records" : " matches no stage";
    reading.refuse(given, key, in_quotes(pattern) + fault + suggest(pattern, known));
  }
  return inputs;
}

/// TOML makes nested tables of `data.event = …` and one key of `"data.event" = …`. Both are meant.
void read_where(Reading& reading, const Setting& given, const std::string& key,
                const std::string& prefix, Setting::Table& where) {
  for (const auto& [name, value] : given.table()) {
    const std::string path = prefix + name;
    if (value.is<Setting::Table>()) {
      read_where(reading, value, key, path + ".", where);
    } else if (const std::string complaint = check_condition(path, value); !complaint.empty()) {
      reading.refuse(value, concat(key, '.', path), complaint);
    } else {
      where.emplace_back(path, value);
    }
  }
}

/// Whether `source` reads a file that `sink` makes of `path`.
bool reads_output(const SourceConfig& source, const SinkConfig& sink, const std::string& path) {
  if (source.location.empty() || is_uri(source.location)) return false;
  if (path.find(kSourceField) == std::string::npos) {
    if (glob_covers(source.location, path)) return true;
  } else if (std::ranges::count(sink.inputs, source.pipeline,
                                &std::pair<std::string, std::string>::first) == 0) {
    return false;
  }
  std::error_code unknown;
  return std::filesystem::equivalent(with_source(path, source.name), source.location, unknown);
}

/// It would add to the input, and rotation could delete that.
void check_spares_inputs(Reading& reading, const SinkType& type, const SinkConfig& sink,
                         std::span<const SourceConfig> sources) {
  for (const Param& param : type.params) {
    const Setting& path = sink.params[param.name];
    if (!param.is_appended || !path.is<std::string>() || path.text() == "-") continue;
    for (const SourceConfig& source : sources) {
      if (!reads_output(source, sink, path.text())) continue;
      reading.refuse(path, concat("sinks.", sink.name, '.', param.name),
                     "is the file that sources." + source.name + " reads");
    }
  }
}

}  // namespace

SinkConfig default_sink(Reading& reading, std::span<const PipelineDraft> pipelines) {
  SinkConfig sink = read_sink(reading, "stdout", Setting::Table{{"type", "jsonl"}}, pipelines, {});
  for (const PipelineDraft& pipeline : pipelines) {
    if (!pipeline.graph) continue;
    const std::vector<StageGraph::Node>& nodes = pipeline.graph->nodes;
    for (int index = 0; index < std::ssize(nodes); ++index) {
      const bool is_used = std::ranges::any_of(nodes, [&](const StageGraph::Node& reader) {
        return !reader.type->only_remarks && std::ranges::count(reader.inputs, index) > 0;
      });
      if (!is_used && gives_records(nodes[index].output.kind)) {
        sink.inputs.emplace(pipeline.config.name, nodes[index].name);
      }
    }
  }
  return sink;
}

SinkConfig read_sink(Reading& reading, const std::string& name, const Setting& given,
                     std::span<const PipelineDraft> pipelines,
                     std::span<const SourceConfig> sources) {
  const std::string key = "sinks." + name;
  reading.check_name_of(given, key, name);
  const auto checked =
      reading.check_typed(reading.registry.sinks(), "sink", sink_keys(), given, key);
  if (checked.can_make) {
    reading.try_make(checked.params, key, [&] { checked.type->make(checked.params); });
  }
  SinkConfig sink{.name = name,
                  .type = text_or_empty(checked.common["type"]),
                  .skip_empty = checked.common["skip_empty"].boolean(),
                  .params = checked.params};
  const Setting::List& patterns = checked.common["inputs"].list();
  if (patterns.empty() && checked.type) {
    sink.inputs = default_inputs(pipelines, checked.type->by_default);
    sink.only_events = checked.type->by_default == SinkType::Reads::events;
  }
  for (std::size_t i = 0; i < patterns.size(); ++i) {
    const std::string index = given["inputs"].is<Setting::List>() ? concat('[', i, ']') : "";
    sink.inputs.merge(
        matching_inputs(reading, patterns[i], concat(key, ".inputs", index), pipelines));
  }
  read_where(reading, checked.common["where"], key + ".where", "", sink.where);
  if (checked.type) check_spares_inputs(reading, *checked.type, sink, sources);
  return sink;
}

}  // namespace penstock
