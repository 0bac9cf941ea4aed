#include "service/config/field_uses.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

void collect_members(std::span<const Param> params, const Setting& table, const FieldUse& outer,
                     std::vector<FieldUse>& uses);

/// `use` has all but the path.
void collect(const Param& param, const Setting& value, FieldUse use, std::vector<FieldUse>& uses) {
  const std::string key = use.key;
  if (param.role == ParamRole::number_field && value.is<std::string>()) {
    use.path = value;
    uses.push_back(std::move(use));
  } else if (param.type == ParamType::table) {
    use.key += '.';
    collect_members(param.members, value, use, uses);
  } else if (param.type == ParamType::map) {
    for (const auto& [name, member] : value.table()) {
      use.key = concat(key, '.', name);
      collect(param.members.front(), member, use, uses);
    }
  } else if (param.type == ParamType::list && value.is<Setting::List>()) {
    for (std::size_t index = 0; const Setting& element : value.list()) {
      use.key = concat(key, '[', index++, ']');
      collect(param.members.front(), element, use, uses);
    }
  }
}

void collect_members(std::span<const Param> params, const Setting& table, const FieldUse& outer,
                     std::vector<FieldUse>& uses) {
  FieldUse use = outer;
  for (const Param& param : params) {
    if (param.selected_key.empty() || !table[param.name].is_set()) continue;
    use.selectors.push_back({outer.key + param.name, param.selected_key, table[param.name]});
  }
  for (const Param& param : params) {
    if (!table[param.name].is_set()) continue;
    use.param = outer.param.empty() ? param.name : outer.param;
    use.key = outer.key + param.name;
    collect(param, table[param.name], use, uses);
  }
}

}  // namespace

std::optional<Problem> FieldUse::check(Forms forms, const std::string& prefix) const {
  std::vector<const Fields*> left(forms.begin(), forms.end());
  for (const Selector& selector : selectors) {
    const std::vector<const Fields*> before = left;
    std::erase_if(left, [&](const Fields* form) {
      return !can_equal(*form, selector.field, selector.wanted);
    });
    if (!left.empty()) continue;
    return Problem{selector.wanted.line, prefix + selector.key,
                   why_never_equal(before, selector.field, selector.wanted)};
  }
  const auto has_number = [&](const Fields* form) { return can_be_number(*form, path.text()); };
  if (std::ranges::any_of(left, has_number)) return std::nullopt;
  return Problem{path.line, prefix + key, why_no_number(left, path.text())};
}

std::vector<FieldUse> field_uses(std::span<const Param> params, const Setting& values) {
  std::vector<FieldUse> uses;
  collect_members(params, values, {}, uses);
  return uses;
}

}  // namespace penstock
