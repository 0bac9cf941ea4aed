#pragma once

#include <string>
#include <vector>

#include "pipeline/api/registry.hpp"

namespace penstock {

inline const Registry& builtin_types() {
  static const Registry registry = [] {
    Registry types;
    add_builtin_types(types);
    return types;
  }();
  return registry;
}

/// Makes a source or a sink from parameters as a user writes them. Throws `SettingError`.
template <class Type>
auto make_plugin(const Type& type, const Setting::Table& given) {
  std::vector<Problem> problems;
  const Setting params = ParamChecker("/", problems).check(type.params, given, "");
  if (!problems.empty()) throw SettingError(problems.front().key, problems.front().message);
  return type.make(params);
}

/// The key of the parameter that is refused, or "" if none is.
template <class Type>
std::string refused_key(const Type& type, const Setting::Table& given) {
  try {
    make_plugin(type, given);
    return "";
  } catch (const SettingError& error) {
    return error.key;
  }
}

}  // namespace penstock
