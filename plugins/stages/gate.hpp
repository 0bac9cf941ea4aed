#pragma once

#include <vector>

#include "pipeline/api/registry.hpp"

// For the stages that take `when`.

namespace penstock {

inline std::vector<Param> with_gate(std::vector<Param> params) {
  for (const Param& param : gate_params()) params.push_back(param);
  return params;
}

inline void check_gate(const Setting& params) {
  if (params["at_least_every_s"].is_set() && !params["when"].is_set()) {
    throw SettingError("at_least_every_s", "needs \"when\" on the same stage");
  }
}

}  // namespace penstock
