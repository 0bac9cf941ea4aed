#include "service/text.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <iomanip>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< 0 if it is malformed.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead >= 0xf0 ? 4 : 2 + static_cast<std::size_t>(lead >= 0xe0);
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return {};
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 3> kLowest{0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLowest.at(length - 2) || code > 0x10ffff || is_surrogate) return {};
  return {code, length};
}

/// Stray bytes, and those of the characters that are not to be kept, become `\xNN`.
std::string escaped(std::string_view text, bool (*keeps)(char32_t)) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string clean;
  while (!text.empty()) {
    if (const auto [code, length] = first_character(text); length > 0 && keeps(code)) {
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
