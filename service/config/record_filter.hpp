#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {

// How the paths in a sink's `where` start, other than `pipeline`, `source` and `stage`.
inline constexpr std::string_view kDataPrefix = "data.";
inline constexpr std::string_view kLabelsPrefix = "labels.";

/// Of one entry in a sink's `where`: the complaint, or "".
std::string check_condition(const std::string& path, const Setting& wanted);

/// For `SinkOptions::accept`, from checked conditions. Empty if it would accept everything.
std::function<bool(const Record&)> record_filter(const Setting::Table& where, bool skip_empty,
                                                 bool only_events = false);

}  // namespace penstock
