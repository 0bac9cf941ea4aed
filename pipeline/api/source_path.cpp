#include "pipeline/api/source_path.hpp"

#include <algorithm>

namespace penstock {

std::string as_path(std::string_view name) {
  std::string path;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('/', start), name.size());
    const std::string_view part = name.substr(start, end - start);
    if (start > 0) path += '/';
    path += part.empty() || part == "." || part == ".." ? "_" : part;
    start = end + 1;
  }
  std::ranges::replace(path, '\0', '_');
  return path;
}

std::string with_source(std::string pattern, std::string_view source) {
  const std::string name = as_path(source);
  for (std::size_t at = 0; (at = pattern.find(kSourceField, at)) != std::string::npos;
       at += name.size()) {
    pattern.replace(at, kSourceField.size(), name);
  }
  return pattern;
}

}  // namespace penstock
