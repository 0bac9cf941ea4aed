#pragma once

#include <cstdint>
#include <string_view>

namespace penstock {

inline constexpr std::uint64_t kEmptyHash = 0xcbf29ce484222325;

/// 64-bit FNV-1a, which goes on from `hash`. Unlike `std::hash` it is the same in every build,
/// which shards, spools and saved progress rely on.
constexpr std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t hash = kEmptyHash) {
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

}  // namespace penstock
