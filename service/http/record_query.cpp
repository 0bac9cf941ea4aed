#include "service/http/record_query.hpp"

#include <algorithm>

#include "service/config/record_filter.hpp"
#include "service/http/query.hpp"

namespace penstock {
namespace {

/// A stream's run for every record, on the delivery threads.
constexpr std::size_t kMaxParameters = 64;

}  // namespace

void RecordQuery::check_size(const Pairs& query) {
  if (query.size() > kMaxParameters) {
    throw Refusal(400, concat("a query may have at most ", kMaxParameters, " parameters"));
  }
}

void RecordQuery::add(const std::string& key, const std::string& value, const char* others) {
  if (key == "skip_empty") {
    if (flag_parameter(key, value)) choices_[key].passes = record_filter({}, true);
    return;
  }
  if (const std::string complaint = check_condition(key, value); !complaint.empty()) {
    refuse_parameter(key, concat(complaint, "; there are also ", others, " and skip_empty"));
  }
  choices_[key].values.push_back(value);
  std::vector<Setting>& readings = choices_[key].readings;
  readings.emplace_back(value);
  // A query has no types, so a field may hold anything that is spelt this way.
  if (key.starts_with(kDataPrefix)) {
    if (const auto number = parse_number<double>(value)) readings.emplace_back(*number);
    if (value == "true" || value == "false") readings.emplace_back(value == "true");
  }
  const auto goes_with_it = [&](const std::string& other) {
    return other == key ||
           (key.find('*') != std::string::npos && other.find('*') != std::string::npos);
  };
  std::vector<Condition> together;
  for (const auto& [other, choice] : choices_) {
    if (goes_with_it(other)) together.push_back({other, choice.readings});
  }
  const auto test = record_filter(together, false);
  for (const Condition& each : together) choices_[each.path].passes = test;
}

bool RecordQuery::passes(const Record& record) const {
  return std::ranges::all_of(choices_,
                             [&](const auto& entry) { return entry.second.passes(record); });
}

}  // namespace penstock
