#include "service/config/file_glob.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "pipeline/api/param.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

void walk(const fs::path& folder, const fs::path& relative, std::span<const std::string> parts,
          std::set<std::string>& files) {
  const fs::path path = folder / relative;
  std::error_code unknown;
  const fs::file_status status = fs::status(path, unknown);
  if (parts.empty()) {
    // A broken link is kept, so that its source fails and says why.
    if (!fs::is_directory(status) && fs::exists(fs::symlink_status(path))) files.insert(relative);
    return;
  }
  if (!fs::is_directory(status)) return;
  const std::string& part = parts.front();
  if (part == "**" || !has_wildcard(part)) {
    walk(folder, part == "**" ? relative : relative / part, parts.subspan(1), files);
    if (part != "**") return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const fs::path name = entry.path().filename();
    if (!glob_matches(part, name)) continue;
    if (part != "**") {
      walk(folder, relative / name, parts.subspan(1), files);
    } else if (!entry.is_symlink()) {
      walk(folder, relative / name, parts, files);
    }
  }
}

/// As `walk` would find it, from the names alone.
bool matches(std::span<const std::string> parts, std::span<const std::string> names) {
  if (parts.empty() || names.empty()) return parts.empty() && names.empty();
  const bool is_any_depth = parts.front() == "**";
  if (is_any_depth && matches(parts.subspan(1), names)) return true;
  return glob_matches(parts.front(), names.front()) &&
         matches(parts.subspan(is_any_depth ? 0 : 1), names.subspan(1));
}

struct Pattern {
  fs::path folder;
  std::vector<std::string> parts;  ///< Below `folder`.
};

std::optional<Pattern> pattern_of(const std::string& location) {
  std::error_code unknown;
  if (!has_wildcard(location) || is_uri(location) || fs::exists(location, unknown))
    return std::nullopt;
  Pattern pattern;
  auto& [folder, parts] = pattern;
  for (const fs::path& part : fs::path(location)) {
    if (parts.empty() && fs::is_directory(folder / part, unknown)) {
      folder /= part;
    } else {
      parts.push_back(part);
    }
  }
  if (std::ranges::none_of(parts, has_wildcard)) return std::nullopt;
  if (parts.back() == "**") parts.emplace_back("*");
  return pattern;
}

}  // namespace

std::optional<GlobMatches> expand_glob(const std::string& location) {
  const std::optional<Pattern> pattern = pattern_of(location);
  if (!pattern) return std::nullopt;
  std::set<std::string> files;
  walk(pattern->folder, {}, pattern->parts, files);
  return GlobMatches{pattern->folder, {files.begin(), files.end()}};
}

bool glob_covers(const std::string& location, const std::string& path) {
  const std::optional<Pattern> pattern = pattern_of(location);
  if (!pattern) return false;
  std::error_code unknown;
  const fs::path below = fs::relative(path, pattern->folder, unknown);
  return matches(pattern->parts, std::vector<std::string>(below.begin(), below.end()));
}

}  // namespace penstock
