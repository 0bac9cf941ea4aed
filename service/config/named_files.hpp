#pragma once

#include <span>
#include <string>
#include <vector>

#include "service/config/config.hpp"

namespace penstock {

struct NamedFile {
  std::string key;  ///< Such as `password_file` or `stages.detect.labels`.
  std::string path;
  /// A password, a key or a certificate. Any other may be large, or be an output.
  bool is_credential = false;
  bool is_watched = false;  ///< A credential or a program.
};

/// The paths at any depth in `values`, which need not have been checked. A `location` is not one.
std::vector<NamedFile> named_files(std::span<const Param> params, const Setting& values);

/// The same for a source's `stages`.
std::vector<NamedFile> named_files(const Setting& overrides, const PipelineConfig& pipeline,
                                   const Registry& registry);

/// The paths of the token and of all other files that are watched.
std::vector<std::string> watched_paths(const Config& config, const Registry& registry);

/// Changes whenever a regular file is written or replaced, also behind symbolic links. Empty for
/// anything else.
std::string stamp_of(const std::string& path);

}  // namespace penstock
