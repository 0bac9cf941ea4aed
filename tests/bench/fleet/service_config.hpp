#pragma once

#include <string>

#include "tests/bench/fleet/service_api.hpp"
#include "tests/bench/harness/trials.hpp"
#include "tests/support/scratch_folder.hpp"

// The parts of the service's TOML file that the benchmarks have in common.

namespace penstock::bench {

/// The service keeps its state in `folder`, but for the plans, which are the context's. A source
/// that one run added would otherwise come back in the next, and keep a batch from ending.
std::string service_table(const Context& context, const ServiceApi& api,
                          const ScratchFolder& folder);

/// `preprocess`, `infer` and `detect`, for what `make_detector` gives with these arguments. That
/// must be `detector.onnx` beside the file.
std::string detector_stages(const std::string& pipeline, int side, bool in_halves);

}  // namespace penstock::bench
