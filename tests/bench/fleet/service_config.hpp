#pragma once

#include <string>

#include "tests/bench/fleet/service_api.hpp"
#include "tests/bench/harness/trials.hpp"

// The parts of the service's TOML file that the benchmarks have in common.

namespace penstock::bench {

std::string service_table(const Context& context, const ServiceApi& api);

/// `preprocess`, `infer` and `detect`, for what `make_detector` gives with these arguments. That
/// must be `detector.onnx` beside the file.
std::string detector_stages(const std::string& pipeline, int side, bool in_halves);

}  // namespace penstock::bench
