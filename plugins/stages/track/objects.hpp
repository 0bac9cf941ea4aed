#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "pipeline/api/object.hpp"

// What `track` and `count` both know of a record's `objects`.

namespace penstock {

/// In one record.
inline constexpr std::size_t kMaxTrackedObjects = 1000;
/// Of one source, those out of sight included.
inline constexpr std::size_t kMaxTracks = 4 * kMaxTrackedObjects;

/// Long enough for one walker to pass behind another, and for a source of one frame a second.
inline constexpr double kDefaultMaxAgeS = 1.5;

/// A first step may be so many sizes, whatever the frame rate, between boxes that are this alike.
inline constexpr double kLeapSizes = 4;
inline constexpr double kLeapLikeness = 0.6;

/// By its centre. Its sides are never 0.
struct ObjectBox {
  double area() const { return width * height; }
  double size() const { return std::sqrt(area()); }
  double shorter_side() const { return std::min(width, height); }

  double x = 0;
  double y = 0;
  double width = 1;
  double height = 1;
};

/// Intersection over union.
inline double overlap(const ObjectBox& a, const ObjectBox& b) {
  const auto shared = [](double apart, double one, double other) {
    return std::clamp((one + other) / 2 - std::abs(apart), 0.0, std::min(one, other));
  };
  const double both = shared(a.x - b.x, a.width, b.width) * shared(a.y - b.y, a.height, b.height);
  return both / (a.area() + b.area() - both);
}

/// The overlap that two boxes would have if they were laid on each other.
inline double likeness(const ObjectBox& a, const ObjectBox& b) {
  return overlap({b.x, b.y, a.width, a.height}, b);
}

/// Between their centres, in sizes of the first.
inline double sizes_apart(const ObjectBox& a, const ObjectBox& b) {
  return std::sqrt(((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)) / a.area());
}

/// With a thousand sources, one's state has left every cache by its next item. Asking for all of it
/// at once overlaps the waits.
template <class T>
void fetch_ahead(const std::vector<T>& all) {
  const auto bytes = std::as_bytes(std::span(all));
  for (std::size_t at = 0; at < bytes.size(); at += 64) __builtin_prefetch(&bytes[at], 1);
}

inline ObjectBox centred(const Box& box) {
  constexpr double kThinnest = 1e-3;
  return {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, std::max(box.width(), kThinnest),
          std::max(box.height(), kThinnest)};
}

}  // namespace penstock
