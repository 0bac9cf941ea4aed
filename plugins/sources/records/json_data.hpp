#pragma once

#include <string>
#include <string_view>

#include "pipeline/api/data.hpp"

namespace penstock {

/// Makes one JSON value all that `data` holds. Returns what is wrong with the text, or "".
std::string read_json(std::string_view text, DataWriter& data);

}  // namespace penstock
