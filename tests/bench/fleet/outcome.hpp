#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/bench/fleet/fleet_case.hpp"
#include "tests/bench/fleet/tally.hpp"

namespace penstock::bench {

/// What a run has shown. A problem is a wrong result or a run that is not valid; a poor figure is
/// none.
struct Outcome {
  Figures figures;
  std::vector<std::string> problems;
};

/// Adds the figures and the problems that follow from the cameras' records. `decoding` has each
/// source's label of that name.
void summarise(const FleetCase& workload, const Window& window,
               const std::vector<FrameTally>& tallies,
               const std::map<std::string, std::string>& decoding, Outcome& outcome);

}  // namespace penstock::bench
