#include "pipeline/plan/segments.hpp"

#include <algorithm>
#include <set>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Node = StageGraph::Node;

void check_inputs(const StageGraph& graph, const Node& node) {
  for (const int input : node.inputs) {
    if (input == StageGraph::kSource || graph.node(input).on_device) continue;
    throw SettingError(
        "inputs",
        concat(node.name, " runs on the device and cannot read the host stage ",
               title_of(graph, input), node.needs.object_rows > 0 ? "; put it before that" : ""));
  }
}

void check_gate(const StageGraph& graph, int gate) {
  const Node* node = gate == StageGraph::kSource ? nullptr : &graph.node(gate);
  if (node && node->output.kind == Kind::objects && node->needs.result_bytes > 0 &&
      !graph.is_per_object(*node)) {
    return;
  }
  throw SettingError("when", concat("must name a stage that finds objects on the device, such as "
                                    "motion or detect, and ",
                                    title_of(graph, gate), " does not"));
}

void check_stateless(const Node& node, const char* key, const char* where) {
  if (node.needs.state_bytes == 0) return;
  throw SettingError(
      key, concat(node.name, " keeps state from item to item, so it cannot run behind ", where));
}

/// The stage starts a segment whose rows are its input's objects.
void fan_out(StageGraph& graph, Node& node, int index) {
  node.repeats = node.inputs.front();
  int finder = node.repeats;
  if (finder != StageGraph::kSource && graph.is_per_object(graph.node(finder))) {
    finder = graph.segments[graph.node(finder).segment].finder;
  }
  if (graph.source.kind != Kind::video || finder == StageGraph::kSource ||
      graph.node(finder).needs.listed_objects == 0) {
    throw SettingError("inputs",
                       concat(node.name, " needs the objects of detect or motion, in video"));
  }
  node.segment = graph.segments.size();
  graph.segments.push_back(
      {.cropper = index,
       .finder = finder,
       .rows_per_item = std::min(node.needs.object_rows, graph.node(finder).needs.listed_objects)});
  if (node.when) graph.segments.back().gated = index;
}

/// The stage reads rows that are objects, and so joins their segment.
void follow_fan_out(const StageGraph& graph, Node& node, const Node& input) {
  const std::string crop = title_of(graph, graph.segments[input.segment].cropper.value_or(0));
  if (node.when)
    throw SettingError("when", concat("belongs on ", crop, ", which chooses the rows"));
  const bool reads_rows = std::ranges::all_of(node.inputs, [&](int each) {
    return each != StageGraph::kSource && graph.node(each).segment == input.segment &&
           !gives_records(graph.node(each).output.kind);
  });
  const ObjectParts& adds = node.type->adds;
  const bool describes = node.output.kind == Kind::objects && (adds.attributes || adds.embedding);
  if (!reads_rows || (gives_records(node.output.kind) && !describes)) {
    throw SettingError("inputs", concat(node.type->name, " cannot run on the objects of ", crop,
                                        "; infer can, with classify or embed behind it"));
  }
  check_stateless(node, "inputs", "a crop");
  node.segment = input.segment;
  node.repeats = input.repeats;
}

/// The stage runs over the items that went through all its inputs and pass its own `when`.
void follow_gates(StageGraph& graph, Node& node, int index) {
  std::set<std::size_t> after;
  for (const int input : node.inputs) {
    if (input != StageGraph::kSource && graph.node(input).segment > 0) {
      after.insert(graph.node(input).segment);
    }
  }
  if (node.when || !after.empty())
    check_stateless(node, node.when ? "when" : "inputs", "a \"when\"");
  if (node.when || after.size() > 1) {
    node.segment = graph.segments.size();
    graph.segments.push_back({.after = {after.begin(), after.end()}});
    if (node.when) graph.segments.back().gated = index;
  } else if (!after.empty()) {
    node.segment = *after.begin();
  }
}

}  // namespace

void place_in_segment(StageGraph& graph, Node& node) {
  check_inputs(graph, node);
  if (node.when) check_gate(graph, *node.when);
  const int index = static_cast<int>(graph.nodes.size());
  const auto per_object = std::ranges::find_if(node.inputs, [&](int input) {
    return input != StageGraph::kSource && graph.is_per_object(graph.node(input));
  });
  if (node.needs.object_rows > 0) {
    check_stateless(node, "inputs", "a crop");
    fan_out(graph, node, index);
  } else if (per_object != node.inputs.end()) {
    follow_fan_out(graph, node, graph.node(*per_object));
  } else {
    follow_gates(graph, node, index);
  }
  node.output.is_per_object = graph.is_per_object(node) && !gives_records(node.output.kind);
  graph.segments[node.segment].stages.push_back(index);
}

std::string title_of(const StageGraph& graph, int input) {
  return input == StageGraph::kSource ? "the source" : concat('"', graph.node(input).name, '"');
}

}  // namespace penstock
