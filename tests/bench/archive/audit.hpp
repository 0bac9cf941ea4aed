#pragma once

#include <map>
#include <string>

#include "tests/bench/archive/collection.hpp"
#include "tests/bench/fleet/outcome.hpp"
#include "tests/bench/fleet/record_tail.hpp"

namespace penstock::bench {

/// Adds the rates that the records show, and a problem unless each frame of each file has one
/// record, in order, with the block where the scene has it. `start_ns` is when the service was
/// started. `clip` is the scene's.
void audit(const Collection& collection, const Clip& clip,
           const std::map<std::string, SourceRecords>& records, std::int64_t start_ns,
           Outcome& outcome);

}  // namespace penstock::bench
