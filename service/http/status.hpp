#pragma once

#include <string>

#include "service/run/control.hpp"

namespace penstock {

/// The body of `/v1/status`. Of the configuration it gives only names, types, labels and what is
/// drawn on pictures, so no secret can be in it.
std::string status_json(const Control& control);

}  // namespace penstock
