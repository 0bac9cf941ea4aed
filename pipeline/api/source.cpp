#include "pipeline/api/source.hpp"

#include <array>

namespace penstock {

std::string_view name_of(SourceState state) {
  constexpr std::array kNames{"connecting",  "up",     "stalled", "unreachable", "unauthorized",
                              "unsupported", "failed", "ended",   "stopped"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view name_of(DropReason reason) {
  constexpr std::array<const char*, kDropReasons> kNames{"overflow", "paused", "shutdown", "error",
                                                         "decoder"};
  return kNames.at(static_cast<std::size_t>(reason));
}

std::string_view name_of(Decoding decoding) {
  constexpr std::array kNames{"none", "own", "software", "shared", "thinned"};
  return kNames.at(static_cast<std::size_t>(decoding));
}

std::string_view name_of(PacketFault fault) {
  constexpr std::array<const char*, kPacketFaults> kNames{
      "duplicate", "late", "stray", "wrong_size", "socket_overflow", "reordered", "sender_restart"};
  return kNames.at(static_cast<std::size_t>(fault));
}

}  // namespace penstock
