#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "pipeline/api/object.hpp"

// What `track` and `count` both know of a record's `objects`.

namespace penstock {

/// In one record.
inline constexpr std::size_t kMaxTrackedObjects = 1000;
/// Of one source, those out of sight included.
inline constexpr std::size_t kMaxTracks = 4 * kMaxTrackedObjects;

/// Long enough for one walker to pass behind another.
inline constexpr double kDefaultMaxAgeS = 1.5;

/// A source's usual time between items. However short the limit on a track's age, one that is seen
/// in every item lasts. A longer step than the one before is an outage, which it need not outlast.
class Pace {
 public:
  void note(std::int64_t pts_ns) {
    const std::optional<std::int64_t> last_ns = std::exchange(last_pts_ns_, pts_ns);
    if (!last_ns || pts_ns <= *last_ns) return;
    const std::int64_t step_ns = pts_ns - *last_ns;
    usual_ns_ = std::min(step_ns, std::exchange(step_ns_, step_ns).value_or(step_ns));
  }

  std::int64_t stretched(std::int64_t max_age_ns) const {
    return std::max(max_age_ns, usual_ns_ + usual_ns_ / 2);
  }

 private:
  std::optional<std::int64_t> last_pts_ns_;
  std::optional<std::int64_t> step_ns_;
  std::int64_t usual_ns_ = 0;
};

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
