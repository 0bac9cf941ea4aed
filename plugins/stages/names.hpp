#pragma once

#include <set>
#include <string>

#include "pipeline/api/log.hpp"
#include "pipeline/api/setting.hpp"

namespace penstock {

/// For `Param::check` on a list of tables that records and metrics tell apart by `name`. `kind` is
/// what one is called, such as `zone`.
inline std::string check_names(const Setting& list, const char* kind) {
  std::set<std::string> seen;
  for (const Setting& each : list.list()) {
    const std::string& name = each["name"].text();
    if (name.empty()) return concat("a ", kind, "'s name is empty");
    if (!seen.insert(name).second) return concat("two ", kind, "s are named \"", name, '"');
  }
  return "";
}

}  // namespace penstock
