#pragma once

#include <string>
#include <vector>

#include "pipeline/plan/stage_graph.hpp"

namespace penstock::test {

/// A stage as a test or a benchmark writes it.
struct StageEntry {
  std::string type;
  Setting::Table params;
  std::string name;  ///< The type, if empty.
  std::vector<std::string> inputs;
};

/// Checks the parameters and builds the graph. Throws `std::invalid_argument` with a line of
/// `key: message` for each problem.
StageGraph build_graph(const Registry& registry, const Shape& source,
                       const std::vector<StageEntry>& stages);

}  // namespace penstock::test
