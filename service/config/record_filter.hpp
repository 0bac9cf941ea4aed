#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/api/record.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {

// How the paths in a sink's `where` start, other than `pipeline`, `source` and `stage`.
inline constexpr std::string_view kDataPrefix = "data.";
inline constexpr std::string_view kLabelsPrefix = "labels.";

/// Of one entry in a sink's `where`: the complaint, or "".
std::string check_condition(const std::string& path, const Setting& wanted);

struct Condition {
  std::string path;
  std::vector<Setting> values;  ///< The field must have one of them.
};

/// For `SinkOptions::accept`, from checked conditions. Empty if it would accept everything.
std::function<bool(const Record&)> record_filter(std::span<const Condition> conditions,
                                                 bool skip_empty, bool only_events = false);

}  // namespace penstock
