#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "pipeline/api/history.hpp"
#include "service/http/message.hpp"
#include "service/http/record_query.hpp"
#include "service/run/control.hpp"
#include "service/text.hpp"

// What the routes of the history share. Each of these throws a `Refusal`.

namespace penstock {

/// The sink that the query's `sink` names, or else the first by name.
std::shared_ptr<const KeepsHistory> history_of(const Control& control, const Pairs& query);

/// Reads `since`, `until` and the filters, and passes over `sink`. A route takes its own parameters
/// out of `query` first, and lists them in `others`.
KeepsHistory::Filter filter_of(const Pairs& query, const std::string& others);

/// Runs a question to a history, and gives its errors their statuses.
template <class Question>
auto ask_history(Question question) try {
  return question();
} catch (const std::invalid_argument& error) {
  throw Refusal(400, printable(error.what()));
} catch (const std::runtime_error& error) {
  throw Refusal(503, printable(error.what()));
}

}  // namespace penstock
