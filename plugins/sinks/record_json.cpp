#include "plugins/sinks/record_json.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "pipeline/api/clock.hpp"

// A record is a tree already. Building a second one in the JSON library would allocate for every
// value and widen floats to doubles, so the library gets only the text that needs escaping.

namespace penstock {
namespace {

/// Which bytes stand for themselves between quotes.
constexpr auto kIsPlain = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = ' '; byte <= '~'; ++byte) table.at(byte) = byte != '"' && byte != '\\';
  return table;
}();

/// Gathers text, and appends it to a string a few KiB at a time. A record has hundreds of small
/// pieces, and appending each by itself costs more than all its numbers do.
class JsonText {
 public:
  explicit JsonText(std::string& out) : out_(out) {}
  JsonText(const JsonText&) = delete;
  JsonText& operator=(const JsonText&) = delete;

  /// Must follow the last piece.
  void flush() {
    out_.append(buffer_.data(), static_cast<std::size_t>(end_ - buffer_.data()));
    end_ = buffer_.data();
  }

  void put(char letter) {
    char* at = room(1);
    *at = letter;
    end_ = at + 1;
  }

  template <std::size_t kSize>
  void put(const char (&literal)[kSize]) {
    end_ = std::copy_n(literal, kSize - 1, room(kSize));
  }

  void put_quoted(std::string_view text) {
    if (text.size() + 2 > kBufferBytes) return put_escaped(text);
    char* at = room(text.size() + 2);
    *at++ = '"';
    for (const char letter : text) {
      if (!kIsPlain[static_cast<unsigned char>(letter)]) return put_escaped(text);
      *at++ = letter;
    }
    *at = '"';
    end_ = at + 1;
  }

  void put_integer(std::integral auto value) {
    char* at = room(kNumberBytes);
    end_ = std::to_chars(at, at + kNumberBytes, value).ptr;
  }

  /// The last `kWidth` digits, with leading zeros.
  template <int kWidth, unsigned kBase = 10>
  void put_digits(std::uint64_t value) {
    char* at = room(kWidth);
    for (int place = kWidth - 1; place >= 0; --place, value /= kBase) {
      at[place] = "0123456789abcdef"[value % kBase];
    }
    end_ = at + kWidth;
  }

  /// The shortest text that reads back as `value`, and as a real: a field never changes its type.
  void put_real(std::floating_point auto value) {
    if (!std::isfinite(value)) return put("null");
    char* at = room(kNumberBytes);
    end_ = std::to_chars(at, at + kNumberBytes, value).ptr;
    const auto marks_real = [](char letter) { return letter == '.' || letter == 'e'; };
    if (value == std::trunc(value) && std::none_of(at, end_, marks_real)) put(".0");
  }

 private:
  static constexpr std::size_t kBufferBytes = 4096;
  static constexpr std::size_t kNumberBytes = 32;

  char* room(std::size_t bytes) {
    if (bytes > static_cast<std::size_t>(buffer_.end() - end_)) flush();
    return end_;
  }

  [[gnu::cold]] void put_escaped(std::string_view text) {
    flush();
    out_ += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  std::string& out_;
  std::array<char, kBufferBytes> buffer_;
  char* end_ = buffer_.data();
};

/// Nanoseconds in 64 bits reach from the year 1677 to 2262, so every field has a fixed width.
void put_time(JsonText& json, std::int64_t time_ns) {
  namespace chrono = std::chrono;
  const auto time = chrono::floor<chrono::microseconds>(chrono::nanoseconds(time_ns));
  const auto days = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const chrono::hh_mm_ss clock(time - days);
  json.put_digits<4>(static_cast<int>(date.year()));
  json.put('-');
  json.put_digits<2>(static_cast<unsigned>(date.month()));
  json.put('-');
  json.put_digits<2>(static_cast<unsigned>(date.day()));
  json.put('T');
  json.put_digits<2>(clock.hours().count());
  json.put(':');
  json.put_digits<2>(clock.minutes().count());
  json.put(':');
  json.put_digits<2>(clock.seconds().count());
  json.put('.');
  json.put_digits<6>(clock.subseconds().count());
  json.put('Z');
}

void put_id(JsonText& json, const Record& record) {
  json.put_digits<16, 16>(record.series != 0 ? record.series : record.source->instance);
  json.put('-');
  json.put_integer(record.number);
}

void put_value(JsonText& json, Value value) {
  switch (value.type()) {
    case ValueType::none:
    case ValueType::floats:
      return json.put("null");
    case ValueType::boolean:
      return value.boolean() ? json.put("true") : json.put("false");
    case ValueType::integer:
      return json.put_integer(value.integer());
    case ValueType::real32:
      return json.put_real(static_cast<float>(value.number()));
    case ValueType::real64:
      return json.put_real(value.number());
    case ValueType::text:
      return json.put_quoted(value.text());
    case ValueType::list:
      json.put('[');
      for (bool is_first = true; const Value element : value) {
        if (!std::exchange(is_first, false)) json.put(',');
        put_value(json, element);
      }
      return json.put(']');
    case ValueType::table:
      json.put('{');
      for (bool is_first = true; const Value member : value) {
        if (member.type() == ValueType::floats) continue;
        if (!std::exchange(is_first, false)) json.put(',');
        json.put_quoted(member.key());
        json.put(':');
        put_value(json, member);
      }
      return json.put('}');
  }
}

}  // namespace

void append_id(std::string& out, const Record& record) {
  JsonText json(out);
  put_id(json, record);
  json.flush();
}

void append_json(std::string& out, const Record& record) {
  const SourceInfo& source = *record.source;
  JsonText json(out);
  json.put(R"({"id":")");
  put_id(json, record);
  json.put(R"(","time":")");
  put_time(json, record.time_ns);
  json.put(R"(","pipeline":)");
  json.put_quoted(source.pipeline);
  json.put(R"(,"source":)");
  json.put_quoted(source.name);
  json.put(R"(,"stage":)");
  json.put_quoted(record.stage);
  json.put(R"(,"seq":)");
  json.put_integer(record.seq);
  json.put(R"(,"pts":)");
  json.put_real(to_seconds(record.pts_ns));
  json.put(R"(,"labels":{)");
  for (bool is_first = true; const auto& [name, text] : source.labels) {
    if (!std::exchange(is_first, false)) json.put(',');
    json.put_quoted(name);
    json.put(':');
    json.put_quoted(text);
  }
  json.put(R"(},"data":)");
  if (record.data) {
    put_value(json, record.data);
  } else {
    json.put("{}");
  }
  json.put('}');
  json.flush();
}

}  // namespace penstock
