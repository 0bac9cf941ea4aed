#include "service/config/record_fields.hpp"

#include <utility>

namespace penstock {
namespace {

Fields fields_of(const StageGraph::Node& node, const FieldsContext& context) {
  if (!node.type->fields) {
    if (gives_records(node.output.kind)) return Fields::anything();
    return Fields::either({context.inputs.begin(), context.inputs.end()});
  }
  Fields declared = node.type->fields(context);
  if (!node.on_device) return declared;
  return declared.with({"stale"}, Fields::mark()).with({"damaged"}, Fields::mark());
}

}  // namespace

StageFields::StageFields(const StageGraph& graph, const SourceConfig* source)
    : source_(gives_records(graph.source.kind) ? Fields::anything() : Fields::nothing()) {
  for (const StageGraph::Node& node : graph.nodes) {
    std::vector<Fields> inputs;
    std::vector<Shape> shapes;
    for (const int input : node.inputs) {
      inputs.push_back(of(input));
      shapes.push_back(graph.shape_of(input));
    }
    const Setting params = params_for(node, source);
    FieldsContext context{.stage = node.name,
                          .params = params,
                          .inputs = inputs,
                          .shapes = shapes,
                          .is_any_source = source == nullptr};
    if (source) context.channel_names = source->channel_names;
    nodes_.push_back(fields_of(node, context));
  }
}

const Fields& StageFields::of(int index) const {
  return index == StageGraph::kSource ? source_ : nodes_.at(index);
}

Setting params_for(const StageGraph::Node& node, const SourceConfig* source) {
  Setting params = node.params;
  if (!source) return params;
  for (const auto& [name, value] : source->overrides[node.name].table()) params.set(name, value);
  return params;
}

Fields health_fields(std::span<const SinkConfig> sinks, const Registry& registry) {
  std::vector<std::string> states;
  for (int state = 0; state <= static_cast<int>(SourceState::stopped); ++state) {
    states.emplace_back(name_of(static_cast<SourceState>(state)));
  }
  std::vector<Fields> forms{
      Fields::table({{"state", Fields::text(std::move(states))}, {"detail", Fields::text()}}),
      Fields::table({{"event", Fields::text({"gap"})},
                     {"missing", Fields::number()},
                     {"gaps", Fields::number()},
                     {"at", Fields::number()}})};
  for (const SinkConfig& sink : sinks) {
    const auto type = registry.sinks().find(sink.type);
    forms.push_back(type == registry.sinks().end() ? Fields::anything() : type->second.announces);
  }
  return Fields::either(std::move(forms));
}

}  // namespace penstock
