#pragma once

#include "pipeline/api/setting.hpp"

namespace penstock {

/// `Json` is one of nlohmann's types, which the runtime does not link. A table leaves out the
/// members that are not set, and any other such setting is an empty list.
template <class Json>
Json as_json(const Setting& setting) {
  if (setting.is<bool>()) return setting.boolean();
  if (setting.is<std::int64_t>()) return setting.integer();
  if (setting.is<double>()) return setting.real();
  if (setting.is<std::string>()) return setting.text();
  if (setting.is<Setting::Table>()) {
    Json table = Json::object();
    for (const auto& [key, member] : setting.table()) {
      if (member.is_set()) table[key] = as_json<Json>(member);
    }
    return table;
  }
  Json list = Json::array();
  for (const Setting& each : setting.list()) list.push_back(as_json<Json>(each));
  return list;
}

}  // namespace penstock
