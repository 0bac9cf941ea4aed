#pragma once

#include <array>
#include <cmath>

#include "kernels/twin.hpp"

// Rectangles at an angle, and how much two of them share.

namespace penstock::kernels {

struct Corner {
  float x;
  float y;
};

struct TurnedBox {
  /// From 0 to 3, going round.
  PENSTOCK_TWIN Corner corner(int index) const {
    const float along = (index < 2 ? width : -width) / 2;
    const float across = (index == 0 || index == 3 ? height : -height) / 2;
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    return {x + along * cosine - across * sine, y + along * sine + across * cosine};
  }

  float x = 0;  ///< Of its centre.
  float y = 0;
  float width = 0;
  float height = 0;
  float angle = 0;
};

/// A rectangle that has been cut by up to four lines.
struct CutRectangle {
  /// Keeps the part whose x is at most `limit`, and turns that by a quarter for the next cut.
  PENSTOCK_TWIN CutRectangle cut_and_turned(float limit) const {
    CutRectangle kept;
    for (int i = 0; i < count; ++i) {
      const Corner from = corners[i];
      const Corner to = corners[(i + 1) % count];
      if (from.x <= limit) kept.add({from.y, -from.x});
      if ((from.x <= limit) != (to.x <= limit)) {
        kept.add({from.y + (to.y - from.y) * (limit - from.x) / (to.x - from.x), -limit});
      }
    }
    return kept;
  }

  /// Only rounding can give more corners than there is room for.
  PENSTOCK_TWIN void add(Corner corner) {
    if (count < kMaxCorners) corners[count++] = corner;
  }

  PENSTOCK_TWIN float area() const {
    float twice = 0;
    for (int i = 0; i < count; ++i) {
      const Corner next = corners[(i + 1) % count];
      twice += corners[i].x * next.y - next.x * corners[i].y;
    }
    return std::abs(twice) / 2;
  }

  static constexpr int kMaxCorners = 12;
  std::array<Corner, kMaxCorners> corners{};
  int count = 0;
};

/// Seen from `a`, its own sides are upright, so `b` is cut by four such lines.
PENSTOCK_TWIN float shared_area(const TurnedBox& a, const TurnedBox& b) {
  const float cosine = std::cos(a.angle);
  const float sine = std::sin(a.angle);
  const float x = b.x - a.x;
  const float y = b.y - a.y;
  const TurnedBox seen{x * cosine + y * sine, y * cosine - x * sine, b.width, b.height,
                       b.angle - a.angle};
  CutRectangle shared;
  PENSTOCK_ROLLED
  for (int i = 0; i < 4; ++i) shared.add(seen.corner(i));
  PENSTOCK_ROLLED
  for (int side = 0; side < 4; ++side) {
    shared = shared.cut_and_turned((side % 2 == 0 ? a.width : a.height) / 2);
  }
  return shared.area();
}

}  // namespace penstock::kernels
