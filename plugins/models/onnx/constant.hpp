#pragma once

#include <string>
#include <vector>

#include "plugins/models/onnx/dims.hpp"

namespace penstock {

/// ONNX's own numbers for the types that are known here.
enum class OnnxType : int {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  i32 = 6,
  i64 = 7,
  boolean = 9,
  f16 = 10,
  f64 = 11,
};

/// 0 for any other type.
std::size_t number_bytes(OnnxType type);

constexpr bool is_real(OnnxType type) {
  return type == OnnxType::f32 || type == OnnxType::f16;
}

/// A tensor that is known before a model runs.
struct Constant {
  static Constant of(const Dims& dims, const std::vector<std::int64_t>& numbers);
  static Constant of(const Dims& dims, const std::vector<float>& numbers);

  std::vector<float> floats() const;
  std::vector<std::int64_t> integers() const;

  OnnxType type = OnnxType::f32;
  Dims dims;
  std::string bytes;
};

}  // namespace penstock
