#pragma once

#include <concepts>
#include <string>

#include "pipeline/api/log.hpp"
#include "service/http/message.hpp"
#include "service/text.hpp"

// Readers of a query's values. They throw a `Refusal` that names the key.

namespace penstock {

[[noreturn]] inline void refuse_parameter(const std::string& key, const std::string& complaint) {
  throw Refusal(400, concat("parameter ", in_quotes(key), ' ', complaint));
}

template <class Number>
Number number_parameter(const std::string& key, const std::string& text, Number low, Number high) {
  const auto number = parse_number<Number>(text);
  if (number && *number >= low && *number <= high) return *number;
  refuse_parameter(key, concat("must be a ", std::integral<Number> ? "whole " : "", "number from ",
                               low, " to ", high));
}

inline bool flag_parameter(const std::string& key, const std::string& text) {
  if (text != "true" && text != "false") refuse_parameter(key, "must be true or false");
  return text == "true";
}

}  // namespace penstock
