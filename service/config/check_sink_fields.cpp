#include <set>

#include "service/config/check_fields.hpp"
#include "service/config/field_uses.hpp"
#include "service/config/record_filter.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// One form of record that can reach a sink.
struct Arrival {
  std::string_view pipeline;
  std::string_view stage;
  const SourceConfig* source = nullptr;  ///< Null for any source.
  const Fields* data = nullptr;
};
using Arrivals = std::vector<Arrival>;

/// Null if an earlier problem hides some.
std::optional<Arrivals> arrivals_at(const SinkConfig& sink,
                                    std::span<const PipelineFields> pipelines,
                                    const Fields& health) {
  Arrivals arrivals;
  for (const PipelineFields& pipeline : pipelines) {
    if (!pipeline.of_any || !pipeline.draft->graph) return std::nullopt;
    const std::vector<StageGraph::Node>& nodes = pipeline.draft->graph->nodes;
    for (const auto& [name, stage] : sink.inputs) {
      if (name != pipeline.draft->config.name) continue;
      const auto node = std::ranges::find(nodes, stage, &StageGraph::Node::name);
      for (const auto& [source, stages] : pipeline.sources) {
        const Fields& fields =
            node == nodes.end() ? health : stages->of(static_cast<int>(node - nodes.begin()));
        for (const Fields* form : fields.forms()) arrivals.push_back({name, stage, source, form});
      }
    }
  }
  return arrivals;
}

std::vector<const Fields*> forms_of(const Arrivals& arrivals) {
  std::set<const Fields*> forms;
  for (const Arrival& arrival : arrivals) forms.insert(arrival.data);
  return {forms.begin(), forms.end()};
}

/// Of a `path` outside `data`. Null if the record lacks it, or its source is not known.
std::optional<std::string> value_in(const Arrival& arrival, const std::string& path) {
  if (path == "pipeline") return std::string(arrival.pipeline);
  if (path == "stage") return std::string(arrival.stage);
  if (!arrival.source) return std::nullopt;
  if (path == "source") return arrival.source->name;
  const auto label = arrival.source->labels.find(path.substr(kLabelsPrefix.size()));
  return label == arrival.source->labels.end() ? std::nullopt : std::optional(label->second);
}

bool can_match(const Arrival& arrival, const std::string& path, const Setting& wanted) {
  if (path.starts_with(kDataPrefix)) {
    return can_equal(*arrival.data, path.substr(kDataPrefix.size()), wanted);
  }
  const std::optional<std::string> value = value_in(arrival, path);
  if (!value) return !arrival.source;
  const bool may_be_its_file =
      path == "source" && arrival.source->names_files() && wanted.text().starts_with(*value + '/');
  return may_be_its_file || *value == wanted.text();
}

std::string why_no_match(const Arrivals& arrivals, const std::string& path, const Setting& wanted) {
  if (path.starts_with(kDataPrefix) || arrivals.empty()) {
    const std::size_t start = path.starts_with(kDataPrefix) ? kDataPrefix.size() : 0;
    return why_never_equal(forms_of(arrivals), path.substr(start), wanted);
  }
  std::set<std::string> values;
  std::set<std::string> labels;
  for (const Arrival& arrival : arrivals) {
    if (const auto value = value_in(arrival, path)) values.insert(*value);
    if (!arrival.source) continue;
    for (const auto& label : arrival.source->labels) labels.insert(label.first);
  }
  if (values.empty()) {
    const std::string name = path.substr(kLabelsPrefix.size());
    return "no source that it reads has the label " + in_quotes(name) +
           offer(name, std::vector(labels.begin(), labels.end()), "they have");
  }
  return concat(in_quotes(path), " is never ", in_quotes(wanted.text()), " in what it reads",
                offer(wanted.text(), std::vector(values.begin(), values.end()), "it can be"));
}

/// A stage that another reads is no input by default, which is easily overlooked. If such a stage
/// has a form that `suits`, that takes the place of the complaint's own advice.
std::string with_unread_stage(const std::string& complaint, const SinkConfig& sink,
                              std::span<const PipelineFields> pipelines,
                              const std::function<bool(const Fields*)>& suits) {
  for (const PipelineFields& pipeline : pipelines) {
    if (!pipeline.draft->graph) continue;
    const std::string& name = pipeline.draft->config.name;
    for (int index = 0; const StageGraph::Node& node : pipeline.draft->graph->nodes) {
      const auto has_it = [&, at = index++](const PipelineFields::OfSource& source) {
        return std::ranges::any_of(source.stages->of(at).forms(), [&](const Fields* form) {
          return form->type != Fields::Type::anything && suits(form);
        });
      };
      if (!gives_records(node.output.kind) || sink.inputs.contains({name, node.name}) ||
          std::ranges::none_of(pipeline.sources, has_it)) {
        continue;
      }
      return concat(complaint.substr(0, complaint.find("; ")), "; to read ",
                    in_quotes(concat(name, '.', node.name)), ", which has it, name it in inputs");
    }
  }
  return complaint;
}

/// Returns those that meet the conditions that have no problem.
Arrivals check_where(Reading& reading, const SinkConfig& sink,
                     std::span<const PipelineFields> pipelines, const Arrivals& all) {
  Arrivals left = all;
  std::vector<std::string> earlier;
  for (const auto& condition : sink.where) {
    const auto& [path, wanted] = condition;
    const auto fails = [&](const Arrival& arrival) {
      return !can_match(arrival, condition.first, condition.second);
    };
    const std::string key = concat("sinks.", sink.name, ".where.", path);
    if (std::ranges::all_of(all, fails)) {
      const auto suits = [&](const Fields* form) {
        return condition.first.starts_with(kDataPrefix) && !fails({.data = form});
      };
      const std::string complaint = why_no_match(all, path, wanted);
      reading.refuse(wanted, key, with_unread_stage(complaint, sink, pipelines, suits));
    } else if (std::ranges::all_of(left, fails)) {
      reading.refuse(wanted, key, "holds for no record that also meets " + join(earlier, " and "));
    } else if (std::erase_if(left, fails) > 0) {
      earlier.push_back(path);
    }
  }
  return left;
}

}  // namespace

void check_sink_fields(Reading& reading, std::span<const PipelineFields> pipelines,
                       std::span<const SinkConfig> sinks) {
  const Fields health = health_fields(sinks, reading.registry);
  for (const SinkConfig& sink : sinks) {
    const std::string prefix = concat("sinks.", sink.name, '.');
    const auto type = reading.registry.sinks().find(sink.type);
    const bool are_inputs_sound = std::ranges::none_of(reading.problems, [&](const Problem& each) {
      return each.key.starts_with(prefix + "inputs");
    });
    if (type == reading.registry.sinks().end() || !are_inputs_sound) continue;
    const std::vector<FieldUse> uses = field_uses(type->second.params, sink.params);
    if (uses.empty() && sink.where.empty()) continue;
    const std::optional<Arrivals> arrivals = arrivals_at(sink, pipelines, health);
    if (!arrivals) continue;
    const std::vector<const Fields*> forms =
        forms_of(check_where(reading, sink, pipelines, *arrivals));
    for (const FieldUse& use : uses) {
      std::optional<Problem> problem = use.check(forms, prefix);
      if (!problem) continue;
      const auto suits = [&](const Fields* form) { return !use.check({&form, 1}, prefix); };
      problem->message = with_unread_stage(problem->message, sink, pipelines, suits);
      reading.problems.push_back(*problem);
    }
  }
}

}  // namespace penstock
