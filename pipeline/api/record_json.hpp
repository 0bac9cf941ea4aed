#pragma once

#include <cstddef>
#include <string>

#include "pipeline/api/record.hpp"

// Records as JSON. Any thread may call these, and they allocate only to grow `out`.

namespace penstock {

/// Its `id`, without quotes.
void append_id(std::string& out, const Record& record);

/// Appends the record as one JSON object, with no line break in or after it. Numbers that JSON
/// lacks become null, and bytes that are not UTF-8 become U+FFFD. It copies `Record::json_line` if
/// that is set.
void append_json(std::string& out, const Record& record);

/// The room that `write_json` needs, which is several times what it keeps.
std::size_t json_room_bytes(const Record& record);
/// Encodes the same text anew, and returns its end.
char* write_json(char* at, const Record& record);

}  // namespace penstock
