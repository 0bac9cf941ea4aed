#pragma once

#include <cstdint>
#include <string_view>

namespace penstock::spool {

/// 64-bit FNV-1a, which unlike `std::hash` is the same in every build. It goes on from `hash`.
inline std::uint64_t fnv1a(std::string_view text, std::uint64_t hash = 0xcbf2'9ce4'8422'2325) {
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100'0000'01b3;
  return hash;
}

}  // namespace penstock::spool
