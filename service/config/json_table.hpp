#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"

namespace penstock {

/// A JSON object as the table `key`, with no lines. Nothing is replaced in it, and text that looks
/// like a variable is a problem. Not set if there are problems, none of which quotes a value.
Setting read_json_table(std::string_view json, const std::string& key,
                        std::vector<Problem>& problems);

}  // namespace penstock
