#include "service/http/record_query.hpp"

#include <algorithm>

#include "service/config/record_filter.hpp"
#include "service/http/query.hpp"

namespace penstock {
namespace {

/// A stream's run for every record, on the delivery threads.
constexpr std::size_t kMaxParameters = 64;

}  // namespace

bool RecordQuery::Choice::passes(const Record& record) const {
  return std::ranges::any_of(tests, [&](const auto& test) { return test(record); });
}

void RecordQuery::check_size(const Pairs& query) {
  if (query.size() > kMaxParameters) {
    throw Refusal(400, concat("a query may have at most ", kMaxParameters, " parameters"));
  }
}

void RecordQuery::add(const std::string& key, const std::string& value, const char* others) {
  if (key == "skip_empty") {
    if (flag_parameter(key, value)) choices_[key].tests.push_back(record_filter({}, true));
    return;
  }
  if (const std::string complaint = check_condition(key, value); !complaint.empty()) {
    refuse_parameter(key, concat(complaint, "; there are also ", others, " and skip_empty"));
  }
  auto& [values, tests] = choices_[key];
  values.push_back(value);
  tests.push_back(record_filter({{key, value}}, false));
  // A query has no types, so a field may hold anything that is spelt this way.
  if (!key.starts_with(kDataPrefix)) return;
  if (const auto number = parse_number<double>(value)) {
    tests.push_back(record_filter({{key, *number}}, false));
  } else if (value == "true" || value == "false") {
    tests.push_back(record_filter({{key, value == "true"}}, false));
  }
}

bool RecordQuery::passes(const Record& record) const {
  return std::ranges::all_of(choices_,
                             [&](const auto& entry) { return entry.second.passes(record); });
}

}  // namespace penstock
