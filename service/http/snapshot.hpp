#pragma once

#include <string>

#include "service/http/message.hpp"
#include "service/run/control.hpp"

namespace penstock {

/// Waits for the source's next frame. Throws a `Refusal` if there is none to be had.
std::string snapshot_jpeg(const Control& control, const std::string& name, const Pairs& query);

}  // namespace penstock
