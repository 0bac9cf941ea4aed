#pragma once

#include <string_view>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/models/families/diet.hpp"
#include "plugins/models/families/heads.hpp"

namespace penstock {

/// Detectors that are fed alike, and whose outputs have one of a few forms.
struct Family {
  std::string_view name;
  Diet diet;
  std::vector<heads::Reader> forms;  ///< The first that fits is taken.
};

/// `name` is one that `family_param` takes.
const Family& family_named(std::string_view name);

Param family_param();

}  // namespace penstock
