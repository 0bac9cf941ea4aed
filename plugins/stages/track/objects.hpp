#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "pipeline/api/data.hpp"

// What `track` and `count` both know of a record's `objects`.

namespace penstock {

/// In one record.
inline constexpr std::size_t kMaxTrackedObjects = 1000;
/// Of one source, those out of sight included.
inline constexpr std::size_t kMaxTracks = 4 * kMaxTrackedObjects;

/// Long enough for one walker to pass behind another, and for a source of one frame a second.
inline constexpr double kDefaultMaxAgeS = 1.5;

/// By its centre. Its sides are never 0.
struct ObjectBox {
  double area() const { return width * height; }
  double shorter_side() const { return std::min(width, height); }

  double x = 0;
  double y = 0;
  double width = 1;
  double height = 1;
};

/// Throws if the object has no proper `box`.
ObjectBox box_of(Value object);

/// The first record that has `objects`, or none. A replayed item may have others beside it.
Value record_with_objects(std::span<const Value> records);

}  // namespace penstock
