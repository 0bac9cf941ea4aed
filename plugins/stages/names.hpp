#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <string>

#include "pipeline/api/log.hpp"
#include "pipeline/api/param.hpp"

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

/// Throws `SettingError` for `key` if one of `classes` is not among an input's known `labels`.
inline void check_classes(const std::string& key, const Setting& classes,
                          std::span<const std::string> labels) {
  for (const Setting& wanted : classes.list()) {
    if (labels.empty() || std::ranges::count(labels, wanted.text()) > 0) continue;
    throw SettingError(
        key, concat("no class is named \"", wanted.text(), '"', suggest(wanted.text(), labels)));
  }
}

}  // namespace penstock
