#include "service/config/record_filter.hpp"

#include <algorithm>
#include <vector>

namespace penstock {
namespace {

using Test = std::function<bool(const Record&)>;

bool equals(Value value, const Setting& wanted) {
  if (wanted.is<std::string>())
    return value.type() == ValueType::text && value.text() == wanted.text();
  if (wanted.is<bool>())
    return value.type() == ValueType::boolean && value.boolean() == wanted.boolean();
  // A record shows 0.1f as 0.1, so that is what a user writes.
  if (value.type() == ValueType::real32) return value.number() == static_cast<float>(wanted.real());
  return value.is_number() && value.number() == wanted.real();
}

/// A step that is `*` stands for any member or element.
bool any_equals(Value at, std::string_view path, const Setting& wanted) {
  const std::size_t dot = path.find('.');
  const auto leads_to_it = [&](Value next) {
    return dot == std::string_view::npos ? equals(next, wanted)
                                         : any_equals(next, path.substr(dot + 1), wanted);
  };
  const std::string_view step = path.substr(0, dot);
  return step == "*" ? std::ranges::any_of(at, leads_to_it) : leads_to_it(at.find(step));
}

/// Empty if a record has no such field.
Test test_of(const std::string& path, const Setting& wanted) {
  if (path.starts_with(kDataPrefix)) {
    return [field = path.substr(kDataPrefix.size()), wanted](const Record& record) {
      return any_equals(record.data, field, wanted);
    };
  }
  if (path.starts_with(kLabelsPrefix)) {
    return [name = path.substr(kLabelsPrefix.size()), wanted](const Record& record) {
      const auto label = record.source->labels.find(name);
      return label != record.source->labels.end() && label->second == wanted.text();
    };
  }
  if (path == "pipeline") {
    return [wanted](const Record& record) { return record.source->pipeline == wanted.text(); };
  }
  if (path == "source") {
    return [wanted](const Record& record) { return record.source->name == wanted.text(); };
  }
  if (path == "stage") {
    return [wanted](const Record& record) { return record.stage == wanted.text(); };
  }
  return {};
}

bool is_not_empty(const Record& record) {
  const Value objects = record.data["objects"];
  return !objects || objects.begin() != objects.end();
}

bool has_event_or_objects(const Record& record) {
  return record.data["event"] || (record.data["objects"] && is_not_empty(record));
}

}  // namespace

std::string check_condition(const std::string& path, const Setting& wanted) {
  if (!test_of(path, wanted)) return "must be pipeline, source, stage, labels.NAME or data.FIELD";
  if (!path.starts_with(kDataPrefix)) {
    if (path.find('*') != std::string::npos) return "must name one field, with no *";
    return wanted.is<std::string>() ? "" : "must be text";
  }
  return wanted.is<Setting::List>() ? "must be text, a number, or true or false" : "";
}

std::function<bool(const Record&)> record_filter(const Setting::Table& where, bool skip_empty,
                                                 bool only_events) {
  std::vector<Test> tests;
  if (only_events) tests.emplace_back(has_event_or_objects);
  if (skip_empty) tests.emplace_back(is_not_empty);
  for (const auto& [path, wanted] : where) tests.push_back(test_of(path, wanted));
  if (tests.empty()) return {};
  return [tests = std::move(tests)](const Record& record) {
    return std::ranges::all_of(tests, [&](const Test& test) { return test(record); });
  };
}

}  // namespace penstock
