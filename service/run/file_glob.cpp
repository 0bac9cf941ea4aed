#include "service/run/file_glob.hpp"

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

}  // namespace

std::optional<GlobMatches> expand_glob(const std::string& location) {
  std::error_code unknown;
  if (is_uri(location) || fs::exists(location, unknown)) return std::nullopt;
  fs::path folder;
  std::vector<std::string> parts;
  for (const fs::path& part : fs::path(location)) {
    if (parts.empty() && fs::is_directory(folder / part, unknown)) {
      folder /= part;
    } else {
      parts.push_back(part);
    }
  }
  if (!has_wildcard(join(parts, "/"))) return std::nullopt;
  if (parts.back() == "**") parts.emplace_back("*");
  std::set<std::string> files;
  walk(folder, {}, parts, files);
  return GlobMatches{folder, {files.begin(), files.end()}};
}

}  // namespace penstock
