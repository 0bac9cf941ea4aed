#pragma once

#include <bit>
#include <cstddef>
#include <string_view>

namespace penstock {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 1;
  bool is_valid = false;
};

/// The one that `text` starts with, by table 3-7 of the Unicode Standard. One that is not valid has
/// the bytes that could have begun a valid one. `text` is not empty.
inline Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1, true};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const std::size_t bytes = std::countl_one(lead);
  char32_t code = lead & (0x7fU >> bytes);
  unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (std::size_t at = 1; at < bytes; ++at, low = 0x80, high = 0xbf) {
    const unsigned next = at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
    if (next < low || next > high) return {0, at, false};
    code = code << 6 | (next & 0x3f);
  }
  return {code, bytes, true};
}

}  // namespace penstock
