#include "plugins/sinks/record_json.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "pipeline/api/clock.hpp"

// A record is a tree already. Building a second one in the JSON library would allocate for every
// value and widen floats to doubles, so the library gets only the text that needs escaping.

namespace penstock {
namespace {

void append_text(std::string& out, std::string_view text) {
  const auto is_plain = [](char letter) {
    return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) {
    out += '"';
    out += text;
    out += '"';
  } else {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

/// Padded with zeros to `width`.
template <std::integral T>
void append_integer(std::string& out, T value, std::size_t width = 0, int base = 10) {
  std::array<char, 24> digits;
  const std::string_view text(digits.data(),
                              std::to_chars(digits.begin(), digits.end(), value, base).ptr);
  if (text.size() < width) out.append(width - text.size(), '0');
  out += text;
}

/// The shortest text that reads back as `value`, and as a real: a field never changes its type.
template <std::floating_point T>
void append_real(std::string& out, T value) {
  if (!std::isfinite(value)) {
    out += "null";
    return;
  }
  std::array<char, 32> digits;
  const std::string_view text(digits.data(),
                              std::to_chars(digits.begin(), digits.end(), value).ptr);
  out += text;
  if (std::ranges::none_of(text, [](char letter) { return letter == '.' || letter == 'e'; })) {
    out += ".0";
  }
}

void append_time(std::string& out, std::int64_t time_ns) {
  namespace chrono = std::chrono;
  const auto time = chrono::floor<chrono::microseconds>(chrono::nanoseconds(time_ns));
  const auto days = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const chrono::hh_mm_ss clock(time - days);
  const auto field = [&](std::int64_t value, std::size_t width, char after) {
    append_integer(out, value, width);
    out += after;
  };
  field(static_cast<int>(date.year()), 4, '-');
  field(static_cast<unsigned>(date.month()), 2, '-');
  field(static_cast<unsigned>(date.day()), 2, 'T');
  field(clock.hours().count(), 2, ':');
  field(clock.minutes().count(), 2, ':');
  field(clock.seconds().count(), 2, '.');
  field(clock.subseconds().count(), 6, 'Z');
}

/// Starts a member of the list or table that `out` ends in.
void separate(std::string& out) {
  if (out.back() != '{' && out.back() != '[') out += ',';
}

void append_key(std::string& out, std::string_view key) {
  separate(out);
  append_text(out, key);
  out += ':';
}

void append_value(std::string& out, Value value) {
  switch (value.type()) {
    case ValueType::none:
      out += "null";
      break;
    case ValueType::boolean:
      out += value.boolean() ? "true" : "false";
      break;
    case ValueType::integer:
      append_integer(out, value.integer());
      break;
    case ValueType::real32:
      append_real(out, static_cast<float>(value.number()));
      break;
    case ValueType::real64:
      append_real(out, value.number());
      break;
    case ValueType::text:
      append_text(out, value.text());
      break;
    case ValueType::list:
      out += '[';
      for (const Value element : value) {
        separate(out);
        append_value(out, element);
      }
      out += ']';
      break;
    case ValueType::table:
      out += '{';
      for (const Value member : value) {
        append_key(out, member.key());
        append_value(out, member);
      }
      out += '}';
      break;
  }
}

}  // namespace

void append_id(std::string& out, const Record& record) {
  append_integer(out, record.source->instance, 16, 16);
  out += '-';
  append_integer(out, record.number);
}

void append_json(std::string& out, const Record& record) {
  const SourceInfo& source = *record.source;
  out += R"({"id":")";
  append_id(out, record);
  out += R"(","time":")";
  append_time(out, record.time_ns);
  out += R"(","pipeline":)";
  append_text(out, source.pipeline);
  out += R"(,"source":)";
  append_text(out, source.name);
  out += R"(,"stage":)";
  append_text(out, record.stage);
  out += R"(,"seq":)";
  append_integer(out, record.seq);
  out += R"(,"pts":)";
  append_real(out, to_seconds(record.pts_ns));
  out += R"(,"labels":{)";
  for (const auto& [name, text] : source.labels) {
    append_key(out, name);
    append_text(out, text);
  }
  out += R"(},"data":)";
  if (record.data) {
    append_value(out, record.data);
  } else {
    out += "{}";
  }
  out += '}';
}

}  // namespace penstock
