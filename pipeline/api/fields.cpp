#include "pipeline/api/fields.hpp"

#include <algorithm>
#include <utility>

namespace penstock {
namespace {

using Type = Fields::Type;
using Steps = std::span<const std::string>;

bool has_element(const Fields& fields) {
  return fields.type == Type::list || fields.type == Type::map;
}

void put(Fields& into, Steps steps, const Fields& value) {
  if (steps.empty()) {
    into = value;
  } else if (into.type == Type::either) {
    for (Fields::Member& form : into.members) put(form.value, steps, value);
  } else if (has_element(into) && steps.front() == "*") {
    put(into.members.front().value, steps.subspan(1), value);
  } else if (into.type == Type::map) {
    // Only one of its keys gets the value, so the others stay as they were.
    Fields& element = into.members.front().value;
    Fields changed = element;
    put(changed, steps.subspan(1), value);
    element = Fields::either({element, changed});
  } else if (into.type == Type::table) {
    auto member = std::ranges::find(into.members, steps.front(), &Fields::Member::key);
    if (member == into.members.end()) {
      if (std::ranges::count(steps.subspan(1), "*") > 0) return;  // It has no such list.
      member = into.members.insert(member, {steps.front(), Fields::table({})});
    }
    put(member->value, steps.subspan(1), value);
  }
}

void collect(const Fields& from, Steps steps, std::vector<Fields>& found) {
  if (steps.empty() || from.type == Type::anything) return found.push_back(from);
  for (const auto& [key, value] : from.members) {
    if (from.type == Type::either) {
      collect(value, steps, found);
    } else if (from.type == Type::map || steps.front() == (has_element(from) ? "*" : key)) {
      collect(value, steps.subspan(1), found);
    }
  }
}

}  // namespace

Fields Fields::anything() {
  return {};
}

Fields Fields::nothing() {
  return {.type = Type::either};
}

Fields Fields::number() {
  return {.type = Type::number};
}

Fields Fields::text() {
  return {.type = Type::text};
}

Fields Fields::text(std::vector<std::string> values) {
  return values.empty() ? nothing() : Fields{.type = Type::text, .values = std::move(values)};
}

Fields Fields::boolean() {
  return {.type = Type::boolean};
}

Fields Fields::mark() {
  return {.type = Type::mark};
}

Fields Fields::list(Fields element, std::size_t max_length) {
  return {.type = Type::list, .members = {{"", std::move(element)}}, .max_length = max_length};
}

Fields Fields::table(std::vector<Member> members) {
  std::erase_if(members, [](const Member& member) { return member.value.is_nothing(); });
  return {.type = Type::table, .members = std::move(members)};
}

Fields Fields::map(Fields value) {
  return {.type = Type::map, .members = {{"", std::move(value)}}};
}

// Equal forms are kept once, or a chain of stages with several inputs would multiply them.
Fields Fields::either(std::vector<Fields> forms) {
  Fields all = nothing();
  const auto add = [&all](Fields& form) {
    if (std::ranges::find(all.members, form, &Member::value) != all.members.end()) return;
    all.members.push_back({"", std::move(form)});
  };
  for (Fields& form : forms) {
    if (form.type != Type::either) {
      add(form);
      continue;
    }
    for (Member& inner : form.members) add(inner.value);
  }
  return all;
}

Fields Fields::with(const std::vector<std::string>& steps, const Fields& value) const {
  Fields changed = *this;
  put(changed, steps, value);
  return changed;
}

Fields Fields::at(const std::vector<std::string>& steps) const {
  std::vector<Fields> found;
  collect(*this, steps, found);
  return either(std::move(found));
}

std::vector<const Fields*> Fields::forms() const {
  if (type != Type::either) return {this};
  std::vector<const Fields*> all;
  all.reserve(members.size());
  for (const Member& form : members) all.push_back(&form.value);
  return all;
}

bool Fields::is_nothing() const {
  return type == Type::either && members.empty();
}

bool Fields::operator==(const Fields& other) const {
  const auto is_same = [](const Member& a, const Member& b) {
    return a.key == b.key && a.value == b.value;
  };
  return type == other.type && values == other.values && max_length == other.max_length &&
         std::ranges::equal(members, other.members, is_same);
}

Fields FieldsContext::name_in(std::string_view param) const {
  const Setting& tables = params[param];
  if (is_any_source || (tables.is_set() && !tables.is<Setting::List>())) return Fields::text();
  std::vector<std::string> names;
  for (const Setting& table : tables.list()) names.push_back(text_or_empty(table["name"]));
  return Fields::text(std::move(names));
}

}  // namespace penstock
