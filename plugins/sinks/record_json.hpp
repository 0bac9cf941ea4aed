#pragma once

#include <string>

#include "pipeline/api/record.hpp"

namespace penstock {

/// Its `id`, without quotes.
void append_id(std::string& out, const Record& record);

/// Appends the record as one JSON object, with no line break in or after it. Numbers that JSON
/// lacks become null, and bytes that are not UTF-8 become U+FFFD.
void append_json(std::string& out, const Record& record);

}  // namespace penstock
