#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "plugins/media/decoders/gpu_decoders.hpp"

namespace penstock::media {

/// One stream's part of the surfaces of a session. A parser numbers its pictures as if it had a
/// session to itself, and with more numbers than it needs at once, so they are translated here.
/// A set of surfaces is a mask.
class Seat {
 public:
  Seat(Seating seating, std::uint32_t seat)
      : own_(((1U << seating.pictures) - 1) << (seat * seating.pictures)) {}

  std::uint32_t own() const { return own_; }

  /// -1 if that picture is not held.
  int surface_of(int number) const {
    const auto found = surfaces_.find(number);
    return found == surfaces_.end() ? -1 : found->second;
  }

  /// Translates a new picture's `references` in place, lets go of all else but the `unshown`, and
  /// gives it a surface. Nothing if the seat is too small.
  std::optional<int> place(int number, std::span<int* const> references, std::uint32_t unshown) {
    std::uint32_t needed = unshown;
    for (int* reference : references) {
      *reference = surface_of(*reference);
      if (*reference >= 0) needed |= 1U << *reference;
    }
    std::erase_if(surfaces_, [&](const auto& each) { return (needed >> each.second & 1) == 0; });
    const std::uint32_t free = own_ & ~needed;
    if (free == 0) return std::nullopt;
    return surfaces_[number] = std::countr_zero(free);
  }

  void clear() { surfaces_.clear(); }

 private:
  std::uint32_t own_;
  std::map<int, int> surfaces_;  ///< By the parser's number.
};

}  // namespace penstock::media
