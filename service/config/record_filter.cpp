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

/// The conditions on a value and on what it holds. Paths that start alike share their steps, so one
/// and the same object must meet them all.
struct DataTest {
  void add(std::string_view path, const std::vector<Setting>& values) {
    const std::size_t dot = path.find('.');
    auto inner = std::ranges::find(within, path.substr(0, dot), &DataTest::step);
    if (inner == within.end()) {
      inner = within.insert(inner, {.step = std::string(path.substr(0, dot))});
    }
    if (dot != std::string_view::npos) return inner->add(path.substr(dot + 1), values);
    inner->choices.push_back(values);
  }

  bool operator()(Value at) const {
    const auto is_met = [&](const std::vector<Setting>& values) {
      return std::ranges::any_of(values, [&](const Setting& each) { return equals(at, each); });
    };
    return std::ranges::all_of(choices, is_met) &&
           std::ranges::all_of(within, [&](const DataTest& inner) {
             return inner.step == "*" ? std::ranges::any_of(at, std::cref(inner))
                                      : inner(at.find(inner.step));
           });
  }

  std::string step;  ///< That leads here. `*` stands for any member or element.
  std::vector<std::vector<Setting>> choices;
  std::vector<DataTest> within;
};

/// For a field outside `data`. Empty if a record has no such field.
Test test_of(const std::string& path, const Setting& wanted) {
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
  if (!path.starts_with(kDataPrefix)) {
    if (!test_of(path, wanted)) return "must be pipeline, source, stage, labels.NAME or data.FIELD";
    if (path.find('*') != std::string::npos) return "must name one field, with no *";
    return wanted.is<std::string>() ? "" : "must be text";
  }
  return wanted.is<Setting::List>() ? "must be text, a number, or true or false" : "";
}

std::function<bool(const Record&)> record_filter(std::span<const Condition> conditions,
                                                 bool skip_empty, bool only_events) {
  std::vector<Test> tests;
  if (only_events) tests.emplace_back(has_event_or_objects);
  if (skip_empty) tests.emplace_back(is_not_empty);
  DataTest data;
  for (const auto& [path, values] : conditions) {
    if (path.starts_with(kDataPrefix)) {
      data.add(std::string_view(path).substr(kDataPrefix.size()), values);
      continue;
    }
    std::vector<Test> any;
    for (const Setting& wanted : values) any.push_back(test_of(path, wanted));
    tests.emplace_back([any = std::move(any)](const Record& record) {
      return std::ranges::any_of(any, [&](const Test& test) { return test(record); });
    });
  }
  if (!data.within.empty()) {
    tests.emplace_back(
        [data = std::move(data)](const Record& record) { return data(record.data); });
  }
  if (tests.empty()) return {};
  return [tests = std::move(tests)](const Record& record) {
    return std::ranges::all_of(tests, [&](const Test& test) { return test(record); });
  };
}

}  // namespace penstock
