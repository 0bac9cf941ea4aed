#include "pipeline/api/shape.hpp"

#include <array>
#include <utility>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

template <class Enum, class T, std::size_t N>
T pick(Enum value, const std::array<T, N>& by_value) {
  return by_value.at(static_cast<std::size_t>(value));
}

}  // namespace

std::size_t Shape::picture_bytes() const {
  return pick(dtype, std::array<std::size_t, 3>{1, 2, 4}) * width * height * channels();
}

Geometry geometry_of(const Format& format) {
  Geometry geometry;
  if (const auto* block = std::get_if<BlockFormat>(&format)) {
    geometry.block = *block;
    return geometry;
  }
  if (!std::holds_alternative<FrameFormat>(format)) return geometry;
  const auto& frame = std::get<FrameFormat>(format);
  const Orientation turn = frame.orientation;
  const bool sideways = turn == Orientation::rotate_90 || turn == Orientation::rotate_270 ||
                        turn == Orientation::transpose || turn == Orientation::transverse;
  geometry.width = geometry.source_width = sideways ? frame.height : frame.width;
  geometry.height = geometry.source_height = sideways ? frame.width : frame.height;
  return geometry;
}

std::string_view name_of(Kind kind) {
  return pick(kind, std::array{"video", "picture", "samples", "tensors", "objects", "values"});
}

std::string_view name_of(Color color) {
  return pick(color, std::array{"rgb", "bgr", "gray"});
}

std::string_view name_of(Fitting fit) {
  return pick(fit, std::array{"stretch", "letterbox", "crop", "corner"});
}

std::string describe(const Shape& shape) {
  if (shape.kind == Kind::samples) return concat(shape.block, " samples");
  if (shape.kind == Kind::tensors) {
    std::string text;
    for (const Tensor& tensor : shape.tensors) {
      text += text.empty() ? "[B" : ", [B";
      for (const std::uint32_t size : tensor.dims) text += concat(", ", size);
      text += ']';
    }
    return text;
  }
  if (shape.kind != Kind::picture) return std::string(name_of(shape.kind));
  return concat(shape.width, "×", shape.height, ' ', name_of(shape.color), ' ',
                pick(shape.dtype, std::array{"u8", "f16", "f32"}), ' ',
                pick(shape.layout, std::array{"nchw", "nhwc"}));
}

}  // namespace penstock
