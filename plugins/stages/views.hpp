#pragma once

#include <new>

#include "kernels/picture.hpp"
#include "pipeline/api/stage.hpp"

// The runtime's descriptions as the plain views that kernels take.

namespace penstock {

template <class Entry>
kernels::Table<Entry> table_of(const Launch& launch) {
  return {static_cast<const Entry*>(launch.entries), launch.count, launch.max_items};
}

inline kernels::Picture picture_of(const Shape& shape) {
  using kernels::Element;
  constexpr std::array kByDtype{Element::u8, Element::f16, Element::f32};
  return {.width = static_cast<int>(shape.width),
          .height = static_cast<int>(shape.height),
          .channels = static_cast<int>(shape.channels()),
          .element = kByDtype.at(static_cast<std::size_t>(shape.dtype)),
          .planar = shape.layout == Layout::nchw,
          .blue_first = shape.color == Color::bgr};
}

/// The part of a picture that is not padding.
inline kernels::Rect content_of(const Geometry& geometry) {
  return {static_cast<int>(geometry.left), static_cast<int>(geometry.top),
          static_cast<int>(geometry.width), static_cast<int>(geometry.height)};
}

}  // namespace penstock
