#pragma once

#include <algorithm>
#include <array>

#include "kernels/preprocess/preprocess.hpp"
#include "pipeline/api/item.hpp"

namespace penstock {

inline kernels::Turn turn_of(Orientation orientation) {
  using enum Orientation;
  const auto among = [&](std::array<Orientation, 4> some) {
    return std::ranges::find(some, orientation) != some.end();
  };
  return {.flip_x = among({rotate_180, rotate_270, flip_horizontal, transverse}),
          .flip_y = among({rotate_90, rotate_180, flip_vertical, transverse}),
          .transpose = among({rotate_90, rotate_270, transpose, transverse})};
}

}  // namespace penstock
