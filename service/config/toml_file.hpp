#pragma once

#include <string>
#include <vector>

#include "pipeline/api/param.hpp"

namespace penstock {

/// The file's tables in the order written, with `${NAME}` replaced in string values, and dates and
/// times as RFC 3339 text. Not set if the file cannot be read or parsed, or is past a limit; a
/// string whose variables have a problem stays as written.
Setting read_toml_file(const std::string& path, std::vector<Problem>& problems);

}  // namespace penstock
