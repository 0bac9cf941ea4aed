#include "service/text.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "pipeline/api/utf8.hpp"

namespace penstock {
namespace {

/// Stray bytes, and those of the characters that are not to be kept, become `\xNN`.
std::string escaped(std::string_view text, bool (*keeps)(char32_t)) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string clean;
  while (!text.empty()) {
    if (const auto [code, length, is_valid] = first_character(text); is_valid && keeps(code)) {
      clean += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      const auto byte = static_cast<unsigned char>(text.front());
      clean += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 0xf]};
      text.remove_prefix(1);
    }
  }
  return clean;
}

}  // namespace

std::string printable(std::string_view text) {
  return escaped(text, [](char32_t code) {
    const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    return !is_control && code != 0x2028 && code != 0x2029;
  });
}

void make_utf8(std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return;
  text = escaped(text, [](char32_t /*code*/) { return true; });
}

std::string in_quotes(std::string_view text) {
  return concat(std::quoted(printable(text)));
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string all;
  for (const std::string& part : parts) {
    if (&part != parts.data()) all += separator;
    all += part;
  }
  return all;
}

bool is_identifier(std::string_view text) {
  constexpr std::string_view kAllowed =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !text.empty() && text.front() > '9' &&
         text.find_first_not_of(kAllowed) == std::string_view::npos;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

bool glob_matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0;
}

}  // namespace penstock
