#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "service/config/config.hpp"

namespace penstock {

/// A configuration that is parsed and not yet checked. Its plugins are loaded between the two, and
/// a pipe can be read only once.
struct ConfigFile {
  explicit ConfigFile(const std::string& path);

  /// Absolute, and where relative paths start. What comes through a descriptor, such as
  /// `/dev/stdin`, counts as `penstock.toml` in the working directory.
  std::filesystem::path place;
  std::string stamp;  ///< From before it was read.
  std::vector<Problem> problems;
  Setting tables;  ///< As `read_toml_file` gives them.
};

/// The second half of `load_config`.
std::optional<Config> check_config(const ConfigFile& file, const Registry& registry,
                                   std::vector<Problem>& problems);

/// `[service]` alone, for a shell that may lack the service's variables: only those in `listen` and
/// `state_dir` must be set. Null if there are `problems`.
std::optional<ServiceConfig> check_service(const ConfigFile& file, const Registry& registry,
                                           std::vector<Problem>& problems);

}  // namespace penstock
