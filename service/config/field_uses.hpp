#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/api/param.hpp"
#include "service/config/field_search.hpp"

namespace penstock {

/// The value of a `ParamRole::number_field`, such as a rule's `field`, and what chooses the records
/// that it is read from.
struct FieldUse {
  struct Selector {
    std::string key;    ///< Such as `rules[0].zone`.
    std::string field;  ///< In the records.
    Setting wanted;
  };

  /// Null if it can find a number in one of `forms`. The problem's key starts with `prefix`.
  std::optional<Problem> check(Forms forms, const std::string& prefix) const;

  std::string param;  ///< The outermost parameter that holds it.
  std::string key;    ///< Such as `rules[0].field`.
  Setting path;
  std::vector<Selector> selectors;
};

/// Those at any depth in `values`, which have been checked.
std::vector<FieldUse> field_uses(std::span<const Param> params, const Setting& values);

}  // namespace penstock
