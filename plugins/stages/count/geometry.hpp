#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "pipeline/api/outline.hpp"

namespace penstock {

/// A place or a step in a picture, whose y runs downwards.
struct Spot {
  Spot operator-(Spot other) const { return {x - other.x, y - other.y}; }
  /// From fractions of a picture of this size to its pixels.
  Spot in(Spot size) const { return {x * size.x, y * size.y}; }
  double dot(Spot other) const { return x * other.x + y * other.y; }
  /// Positive if `other` points to the right of this, as one sees the picture.
  double cross(Spot other) const { return x * other.y - y * other.x; }
  bool operator==(const Spot&) const = default;

  double x = 0;
  double y = 0;
};

inline Spot spot_of(const Figures::Point& point) {
  return {point[0], point[1]};
}

struct Stretch {
  /// From the endless line through it: positive on its right.
  double offset_of(Spot spot) const {
    const Spot along = to - from;
    return along.cross(spot - from) / std::sqrt(along.dot(along));
  }

  /// For a step that crosses that line: whether it does so between the ends.
  bool is_met_by(Spot before, Spot after) const {
    const Spot step = after - before;
    return step.cross(from - before) * step.cross(to - before) <= 0;
  }

  double squared_distance_to(Spot spot) const {
    const Spot along = to - from;
    const Spot away = spot - from;
    const double share = from == to ? 0 : std::clamp(away.dot(along) / along.dot(along), 0.0, 1.0);
    const Spot rest = away - Spot{along.x * share, along.y * share};
    return rest.dot(rest);
  }

  /// From fractions of a picture of this size to its pixels.
  Stretch in(Spot size) const { return {from.in(size), to.in(size)}; }
  bool operator==(const Stretch&) const = default;

  Spot from;
  Spot to;
};

/// 0 inside the polygon, by the even-odd rule. `corners` are fractions of `size`.
inline double distance_outside(std::span<const Spot> corners, Spot size, Spot spot) {
  bool is_inside = false;
  double nearest = HUGE_VAL;
  Stretch edge{.to = corners.back().in(size)};
  for (const Spot corner : corners) {
    edge = {edge.to, corner.in(size)};
    nearest = std::min(nearest, edge.squared_distance_to(spot));
    const bool ends_below = edge.to.y > spot.y;
    if ((edge.from.y > spot.y) != ends_below &&
        ((edge.to - edge.from).cross(spot - edge.from) > 0) == ends_below) {
      is_inside = !is_inside;
    }
  }
  return is_inside ? 0 : std::sqrt(nearest);
}

}  // namespace penstock
