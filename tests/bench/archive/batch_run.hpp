#pragma once

#include "tests/bench/archive/collection.hpp"
#include "tests/bench/fleet/outcome.hpp"

namespace penstock::bench {

/// Has `penstock run` take the files, which have been written to `folder`, through the detector
/// until it ends by itself. `clip` is the scene's. A failure is among the outcome's problems.
Outcome run_batch(const Context& context, const Collection& collection, const Clip& clip,
                  const ScratchFolder& folder);

}  // namespace penstock::bench
