#include "service/config/file_glob.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "pipeline/api/param.hpp"
#include "service/text.hpp"

namespace penstock {
namespace {

namespace fs = std::filesystem;

struct Found {
  std::set<std::string> files;
  std::map<std::string, std::string> unreadable;  ///< The cause, by the folder's path.

  /// What has been deleted since it was listed is no error.
  void note(const fs::path& folder, const std::error_code& error) {
    if (!error || error == std::errc::no_such_file_or_directory) return;
    unreadable.emplace((folder / "").parent_path(), error.message());
  }
};

void walk(const fs::path& folder, const fs::path& relative, std::span<const std::string> parts,
          Found& found) {
  const fs::path path = folder / relative;
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  if (!is_folder) {
    // A broken link is kept, so that its source fails and says why.
    if (!fs::exists(fs::symlink_status(path, error))) return found.note(path.parent_path(), error);
    if (parts.empty()) found.files.insert(relative);
  }
  if (!is_folder || parts.empty()) return;
  const std::string& part = parts.front();
  if (part == "**" || !has_wildcard(part)) {
    walk(folder, part == "**" ? relative : relative / part, parts.subspan(1), found);
    if (part != "**") return;
  }
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (!glob_matches(part, name)) continue;
    std::error_code unknown;
    if (part != "**") {
      walk(folder, relative / name, parts.subspan(1), found);
    } else if (!entry->is_symlink(unknown) && !entry->is_regular_file(unknown)) {
      walk(folder, relative / name, parts, found);
    }
  }
  found.note(path, error);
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
  Found found;
  walk(pattern->folder, {}, pattern->parts, found);
  GlobMatches result{pattern->folder, {found.files.begin(), found.files.end()}};
  for (const auto& [path, cause] : found.unreadable) result.unreadable.push_back({path, cause});
  return result;
}

bool glob_covers(const std::string& location, const std::string& path) {
  const std::optional<Pattern> pattern = pattern_of(location);
  if (!pattern) return false;
  std::error_code unknown;
  const fs::path below = fs::relative(path, pattern->folder, unknown);
  return matches(pattern->parts, std::vector<std::string>(below.begin(), below.end()));
}

}  // namespace penstock
