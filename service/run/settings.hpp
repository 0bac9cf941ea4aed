#pragma once

#include <string>
#include <vector>

#include "service/run/service.hpp"

// What the `[service]` table comes to in a running process.

namespace penstock {

/// Puts the command line over the file.
void apply_options(Config& config, const RunOptions& options);

/// A problem for each key that is read at start-up only, and differs.
std::vector<Problem> fixed_key_changes(const ServiceConfig& running, const ServiceConfig& next);

/// Throws if the file does not hold a token.
std::string read_token_file(const std::string& path);

}  // namespace penstock
