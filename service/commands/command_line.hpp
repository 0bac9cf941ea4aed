#pragma once

#include "pipeline/api/registry.hpp"

namespace penstock {

/// All of `penstock`. Returns the exit status.
int run_command_line(int argc, const char* const* argv, const Registry& registry);

}  // namespace penstock
