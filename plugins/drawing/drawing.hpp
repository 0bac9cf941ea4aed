#pragma once

#include <cstdint>
#include <string>

#include "pipeline/api/record.hpp"

namespace penstock {

/// A JPEG file of the frame that an event must have: upright, at most `max_width` wide, with the
/// source's lines and zones and the event's own object. Any thread may call it.
std::string event_jpeg(const Record& event, std::uint32_t max_width);

}  // namespace penstock
