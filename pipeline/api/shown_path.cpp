#include "pipeline/api/shown_path.hpp"

#include <filesystem>
#include <string_view>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

/// Where the first name that does not exist begins.
std::size_t start_of_missing(const std::string& path) {
  std::size_t start = 0;
  std::error_code unknown;
  for (std::size_t end = 0; (end = path.find('/', start)) != kNone; start = end + 1) {
    if (end > 0 && !std::filesystem::exists(path.substr(0, end), unknown)) break;
  }
  return start;
}

bool could_be_uri(std::string_view missing) {
  if (missing.find_first_of("=&;@:") != kNone) return true;
  const std::size_t slash = missing.find('/');
  const std::size_t query = missing.find('?');
  // In a pattern, the file's ending follows the `?`.
  if (slash == kNone) return query != kNone && missing.find('.', query) == kNone;
  const bool begins_with_host = missing.find('.') < slash;
  const bool ends_like_file = missing.find_first_of(".*", missing.rfind('/')) != kNone;
  return query != kNone || begins_with_host || !ends_like_file;
}

}  // namespace

std::string shown_path(const std::string& path) {
  std::error_code unknown;
  if (std::filesystem::exists(path, unknown)) return path;
  const std::size_t start = start_of_missing(path);
  const std::string_view missing = std::string_view(path).substr(start);
  if (!could_be_uri(missing)) return path;
  // With a login, not even the first name is sure to be the host.
  const std::size_t host_end = missing.find_first_of("/?=&;:#");
  const std::size_t shown = missing.find('@') == kNone ? host_end + 1 : 0;
  return concat(path.substr(0, start + shown),
                "*** (if that is a URI, begin it with its scheme, such as rtsp://)");
}

}  // namespace penstock
