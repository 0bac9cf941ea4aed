#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace penstock {

/// Valid UTF-8 on one line: control characters and stray bytes become `\xNN`.
std::string printable(std::string_view text);

/// Stray bytes become `\xNN`, and all else stays.
void make_utf8(std::string& text);

/// `printable` in double quotes, which is also a JSON string.
std::string in_quotes(std::string_view text);

/// Such as `1 source` or `2 sources`.
std::string counted(std::uint64_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator);

/// ASCII letters, digits and underscores, with no digit first.
bool is_identifier(std::string_view text);

/// Null unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

bool has_wildcard(std::string_view text);

/// As a shell matches a file's name, except that a name also matches itself.
bool glob_matches(const std::string& pattern, const std::string& name);

}  // namespace penstock
