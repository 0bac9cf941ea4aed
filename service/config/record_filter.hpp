#pragma once

#include <functional>
#include <string>

#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {

/// Of one entry in a sink's `where`: the complaint, or "".
std::string check_condition(const std::string& path, const Setting& wanted);

/// For `SinkOptions::accept`, from checked conditions. Empty if it would accept everything.
std::function<bool(const Record&)> record_filter(const Setting::Table& where, bool skip_empty);

}  // namespace penstock
