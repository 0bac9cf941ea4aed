#include "tests/support/stage_list.hpp"

#include <stdexcept>

#include "pipeline/api/log.hpp"

namespace penstock::test {

StageGraph build_graph(const Registry& registry, const Shape& source,
                       const std::vector<StageEntry>& stages) {
  std::vector<Problem> problems;
  ParamChecker checker("/", problems);
  std::vector<StageSpec> specs;
  for (const StageEntry& entry : stages) {
    const StageType& type = registry.stages().at(entry.type);
    const std::string name = entry.name.empty() ? entry.type : entry.name;
    const std::size_t problems_before = problems.size();
    Setting params = checker.check(type.params, entry.params, name);
    specs.push_back({.name = name,
                     .type = problems.size() == problems_before ? &type : nullptr,
                     .params = std::move(params),
                     .inputs = entry.inputs,
                     .key = name});
  }
  if (auto graph = StageGraph::build(source, specs, problems)) return std::move(*graph);
  std::string text;
  for (const Problem& problem : problems) {
    text += concat(text.empty() ? "" : "\n", problem.key, ": ", problem.message);
  }
  throw std::invalid_argument(text);
}

}  // namespace penstock::test
