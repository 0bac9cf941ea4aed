#include <cctype>
#include <ostream>

#include "service/commands/commands.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

/// Mermaid reads HTML, Markdown and its own directives in a label, but not in its entity codes.
std::string escaped(std::string_view text) {
  std::string safe;
  for (const unsigned char byte : printable(text)) {
    const bool is_plain =
        byte >= 0x80 || std::isalnum(byte) != 0 || byte == ' ' || byte == '_' || byte == '-';
    safe += is_plain ? concat(byte) : concat('#', int{byte}, ';');
  }
  return safe;
}

std::string label(const std::string& name, const std::string& type) {
  return concat('"', escaped(name), name == type ? "" : " (" + escaped(type) + ")", '"');
}

/// The nodes' ids are made of numbers, so no name can clash with Mermaid's own words.
std::string node_id(std::size_t pipeline, int stage) {
  return stage == StageGraph::kSource ? concat('p', pipeline, "in")
                                      : concat('p', pipeline, 's', stage);
}

void print_sink_edges(std::ostream& out, const Config& config, const std::string& pipeline,
                      const std::string& stage, const std::string& arrow) {
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    if (config.sinks[i].inputs.contains({pipeline, stage}))
      out << "  " << arrow << " sink" << i << '\n';
  }
}

void print_pipeline(std::ostream& out, const Config& config, std::size_t index,
                    const StageGraph& graph) {
  const std::string& name = config.pipelines[index].name;
  const std::string source = node_id(index, StageGraph::kSource);
  const auto stages = static_cast<int>(graph.nodes.size());
  const auto arrow_from = [&](int stage) {
    return concat(node_id(index, stage), " -->|\"", describe(graph.shape_of(stage)), "\"|");
  };
  out << "  subgraph p" << index << "[\"" << escaped(name) << "\"]\n    " << source
      << "((source))\n";
  for (int stage = 0; stage < stages; ++stage) {
    const StageGraph::Node& node = graph.node(stage);
    const std::string id = node_id(index, stage);
    out << "    " << id << '[' << label(node.name, node.type->name) << "]\n";
    for (const int input : node.inputs) out << "    " << arrow_from(input) << ' ' << id << '\n';
    if (node.when) out << "    " << node_id(index, *node.when) << " -.->|when| " << id << '\n';
  }
  out << "  end\n";
  for (std::size_t i = 0; i < config.sources.size(); ++i) {
    if (config.sources[i].pipeline == name) out << "  source" << i << " --> " << source << '\n';
  }
  for (int stage = 0; stage < stages; ++stage) {
    print_sink_edges(out, config, name, graph.node(stage).name, arrow_from(stage));
  }
  print_sink_edges(out, config, name, std::string(kHealthStage), source + " -.->|health|");
}

}  // namespace

void print_graph(std::ostream& out, const Config& config, const Registry& registry) {
  out << "flowchart LR\n";
  for (std::size_t i = 0; i < config.sources.size(); ++i) {
    out << "  source" << i << "([" << label(config.sources[i].name, config.sources[i].type)
        << "])\n";
  }
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    out << "  sink" << i << "[(" << label(config.sinks[i].name, config.sinks[i].type) << ")]\n";
  }
  for (std::size_t i = 0; i < config.pipelines.size(); ++i) {
    print_pipeline(out, config, i, build_graph(config.pipelines[i], registry));
  }
}

}  // namespace penstock
