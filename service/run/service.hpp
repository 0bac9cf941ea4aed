#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "service/config/config.hpp"

namespace penstock {

/// The command line of `penstock run`. What it sets wins over the file, at a reload too.
struct RunOptions {
  std::string config_path;
  std::string device;  ///< For all pipelines, unless it is empty.
  std::optional<std::string> listen;
  std::optional<std::uint32_t> shard_index;
  std::string trace_path;  ///< May be empty.
};

/// `penstock run`, after `catch_signals`: returns the exit status, or throws if the service cannot
/// start. If a source, a sink or a device is stuck at the end, it ends the process itself.
int run_service(Config config, const Registry& registry, const RunOptions& options);

}  // namespace penstock
