#include "service/http/history_query.hpp"

#include "service/http/query.hpp"

namespace penstock {
namespace {

/// In microseconds, and read as the configuration's times are.
std::int64_t time_parameter(const std::string& key, const std::string& text) {
  std::vector<Problem> problems;
  const Param time = Param::time(key, "");
  const Setting read =
      ParamChecker("", problems).check({&time, 1}, Setting::Table{{key, text}}, "");
  if (!problems.empty()) {
    refuse_parameter(key, "must be a time such as 2026-03-01T09:30:00Z, with %2B for any +");
  }
  return (read[key].integer() + 999) / 1000;
}

}  // namespace

std::shared_ptr<const KeepsHistory> history_of(const Control& control, const Pairs& query) {
  const auto histories = control.runtime.histories();
  if (histories.empty()) throw Refusal(404, R"(no events are kept: add a sink of type "history")");
  for (const auto& [key, value] : query) {
    if (key != "sink") continue;
    const auto named = histories.find(value);
    if (named == histories.end()) throw Refusal(404, "unknown history sink " + in_quotes(value));
    return named->second;
  }
  return histories.begin()->second;
}

KeepsHistory::Filter filter_of(const Pairs& query, const std::string& others) {
  RecordQuery::check_size(query);
  const std::string known = others + ", since, until, sink";
  KeepsHistory::Filter filter;
  RecordQuery records;
  for (const auto& [key, value] : query) {
    if (key == "since") {
      filter.since_us = time_parameter(key, value);
    } else if (key == "until") {
      filter.until_us = time_parameter(key, value);
    } else if (key != "sink") {
      records.add(key, value, known.c_str());
    }
  }
  if (filter.until_us < filter.since_us) refuse_parameter("until", "must not be before since");
  for (const auto& [key, choice] : records.choices()) {
    filter.conditions.push_back({key, choice.values, [passes = choice.passes](Value data) {
                                   return passes({.data = data});
                                 }});
  }
  return filter;
}

}  // namespace penstock
