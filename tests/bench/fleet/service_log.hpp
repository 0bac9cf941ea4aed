#pragma once

#include <filesystem>
#include <string>

#include "tests/support/scratch_folder.hpp"

namespace penstock::bench {

/// Copies a run's configuration, log and metrics to `kept`, with `name` in front of each.
void keep_logs(const ScratchFolder& folder, const std::filesystem::path& kept,
               const std::string& name);

/// The lines of sources that were stopped are left out, since there is one for every camera.
void print_log_end(const std::string& text, const std::string& name);

}  // namespace penstock::bench
