#pragma once

#include <string>

#include "service/config/config.hpp"

namespace penstock {

/// `penstock run`: returns the exit status, or throws if the service cannot start. If a source, a
/// sink or a device is stuck at the end, it ends the process itself. `trace_path` may be empty.
int run_service(const Config& config, const Registry& registry, const std::string& trace_path);

}  // namespace penstock
