#pragma once

#include <string>
#include <string_view>

namespace penstock {

/// Stands for a source's name in a sink's path.
inline constexpr std::string_view kSourceField = "{source}";

/// A source's name as a relative path that leads only downwards.
std::string as_path(std::string_view name);

/// `pattern` with the source's name, as a path, for each `{source}`.
std::string with_source(std::string pattern, std::string_view source);

}  // namespace penstock
