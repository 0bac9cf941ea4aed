#include "pipeline/api/record_json.hpp"

#include <array>
#include <charconv>
#include <chrono>
#include <cstring>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/json_text.hpp"

// A record is a tree already. Building a second one in a JSON library would allocate for every
// value and widen floats to doubles. The room is made once, so no piece checks for it.

namespace penstock {
namespace {

/// The fixed keys, the id, the time, `seq` and `pts`, and what the last number may scribble on.
constexpr std::size_t kFixedBytes = 256;

template <std::size_t kSize>
char* put(char* at, const char (&literal)[kSize]) {
  std::memcpy(at, literal, kSize - 1);
  return at + kSize - 1;
}

char* put_integer(char* at, std::integral auto value) {
  return std::to_chars(at, at + json::kNumberBytes, value).ptr;
}

/// The last `kWidth` digits, with leading zeros.
template <int kWidth, unsigned kBase = 10>
char* put_digits(char* at, std::uint64_t value) {
#pragma GCC unroll 16
  for (int place = kWidth - 1; place >= 0; --place, value /= kBase) {
    at[place] = "0123456789abcdef"[value % kBase];
  }
  return at + kWidth;
}

/// Nanoseconds in 64 bits reach from the year 1677 to 2262, so every field has a fixed width.
char* put_time(char* at, std::int64_t time_ns) {
  namespace chrono = std::chrono;
  const auto time = chrono::floor<chrono::microseconds>(chrono::nanoseconds(time_ns));
  const auto days = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const chrono::hh_mm_ss clock(time - days);
  at = put_digits<4>(at, static_cast<int>(date.year()));
  at = put_digits<2>(put(at, "-"), static_cast<unsigned>(date.month()));
  at = put_digits<2>(put(at, "-"), static_cast<unsigned>(date.day()));
  at = put_digits<2>(put(at, "T"), clock.hours().count());
  at = put_digits<2>(put(at, ":"), clock.minutes().count());
  at = put_digits<2>(put(at, ":"), clock.seconds().count());
  at = put_digits<6>(put(at, "."), clock.subseconds().count());
  return put(at, "Z");
}

char* put_id(char* at, const Record& record) {
  at = put_digits<16, 16>(at, record.series != 0 ? record.series : record.source->instance);
  return put_integer(put(at, "-"), record.number);
}

/// Each member is written with a comma behind it, and the bracket takes the place of the last.
char* put_closing(char* at, char bracket) {
  if (at[-1] == ',') --at;
  *at = bracket;
  return at + 1;
}

/// Without its key. That of a record itself is no text: see `Emitter::record_at`.
char* put_value(char* at, Value value);

/// Most members are floats, which so cost no call of `put_value`.
char* put_member(char* at, Value member) {
  at = member.type() == ValueType::real32 ? json::put_real(at, static_cast<float>(member.number()))
                                          : put_value(at, member);
  return put(at, ",");
}

char* put_value(char* at, Value value) {
  switch (value.type()) {
    case ValueType::boolean:
      return value.boolean() ? put(at, "true") : put(at, "false");
    case ValueType::integer:
      return put_integer(at, value.integer());
    case ValueType::real32:
      return json::put_real(at, static_cast<float>(value.number()));
    case ValueType::real64:
      return json::put_real(at, value.number());
    case ValueType::text:
      return json::put_quoted(at, value.text());
    case ValueType::list:
      at = put(at, "[");
      for (const Value element : value) at = put_member(at, element);
      return put_closing(at, ']');
    case ValueType::table:
      at = put(at, "{");
      for (const Value member : value) {
        if (member.type() == ValueType::floats) continue;
        at = put_member(put(json::put_quoted(at, member.key()), ":"), member);
      }
      return put_closing(at, '}');
    case ValueType::none:
    case ValueType::floats:
      break;
  }
  return put(at, "null");
}

}  // namespace

void append_id(std::string& out, const Record& record) {
  std::array<char, kFixedBytes> text;
  out.append(text.data(), put_id(text.data(), record) - text.data());
}

void append_json(std::string& out, const Record& record) {
  if (!record.json_line.empty()) {
    out += record.json_line.substr(0, record.json_line.size() - 1);
    return;
  }
  const std::size_t start = out.size();
  out.resize(start + json_room_bytes(record));
  out.resize(write_json(&out[start], record) - out.data());
}

/// No value grows by more than its texts do: the shortest, of 3 bytes, becomes `"":null,`.
std::size_t json_room_bytes(const Record& record) {
  const SourceInfo& source = *record.source;
  std::size_t bytes = source.pipeline.size() + source.name.size() + record.stage.size() +
                      record.data.bytes().size();
  for (const auto& [name, text] : source.labels) bytes += name.size() + text.size() + 1;
  return kFixedBytes + json::kBytesPerByte * bytes;
}

char* write_json(char* at, const Record& record) {
  const SourceInfo& source = *record.source;
  at = put_id(put(at, R"({"id":")"), record);
  at = put_time(put(at, R"(","time":")"), record.time_ns);
  at = json::put_quoted(put(at, R"(","pipeline":)"), source.pipeline);
  at = json::put_quoted(put(at, R"(,"source":)"), source.name);
  at = json::put_quoted(put(at, R"(,"stage":)"), record.stage);
  at = put_integer(put(at, R"(,"seq":)"), record.seq);
  at = json::put_real(put(at, R"(,"pts":)"), to_seconds(record.pts_ns));
  at = put(at, R"(,"labels":{)");
  for (const auto& [name, text] : source.labels) {
    at = put(json::put_quoted(put(json::put_quoted(at, name), ":"), text), ",");
  }
  at = put(put_closing(at, '}'), R"(,"data":)");
  return put(record.data ? put_value(at, record.data) : put(at, "{}"), "}");
}

}  // namespace penstock
