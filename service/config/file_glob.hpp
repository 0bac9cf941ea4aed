#pragma once

#include <optional>
#include <string>
#include <vector>

namespace penstock {

struct GlobMatches {
  /// The longest leading part of the pattern that is a folder's own name, wildcards or not.
  std::string folder;
  std::vector<std::string> files;  ///< Relative to `folder`, sorted by their bytes.
};

/// Null if `location` is no glob: a URI, a path that names a file, or one with no wildcard. Hidden
/// files match only a leading dot, and `**` is any depth of folders. Throws if a folder cannot be
/// listed, since its files would be missed in silence.
std::optional<GlobMatches> expand_glob(const std::string& location);

/// Whether `location` is a glob that matches `path`, or will once that file is made.
bool glob_covers(const std::string& location, const std::string& path);

}  // namespace penstock
