#pragma once

#include <optional>
#include <string>
#include <vector>

namespace penstock {

struct UnreadableFolder {
  std::string path;
  std::string cause;
};

struct GlobMatches {
  /// The longest leading part of the pattern that is a folder's own name, wildcards or not.
  std::string folder;
  std::vector<std::string> files;  ///< Relative to `folder`, sorted by their bytes.
  /// Those that may hold more. The caller must report them, or files would be missed in silence.
  std::vector<UnreadableFolder> unreadable;
};

/// Null if `location` is no glob: a URI, a path that names a file, or one with no wildcard. Hidden
/// files match only a leading dot, and `**` is any depth of folders. It does not throw for a folder
/// that it cannot read.
std::optional<GlobMatches> expand_glob(const std::string& location);

/// Whether `location` is a glob that matches `path`, or will once that file is made.
bool glob_covers(const std::string& location, const std::string& path);

}  // namespace penstock
