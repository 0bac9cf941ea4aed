#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "pipeline/api/setting.hpp"
#include "pipeline/api/shape.hpp"
#include "plugins/models/onnx/onnx_file.hpp"

namespace penstock {

/// The pictures that a model was trained on, in the terms of `preprocess`.
struct Diet {
  /// As a model with this input takes them: one of bytes normalises them itself.
  Diet as_taken(const OnnxFile::Input& input) const;
  /// A `preprocess` stage that makes them for that input.
  Setting stage_for(const OnnxFile::Input& input) const;
  /// The keys that the maker of `given` must change, as they are written. Empty if it suits.
  std::string changes_for(const Shape& given) const;

  /// Where the model leaves them free.
  std::int64_t width = 640;
  std::int64_t height = 640;
  Fitting fit = Fitting::stretch;
  bool takes_any_fit = false;
  bool by_area = false;  ///< Its makers average when they shrink.
  Color color = Color::rgb;
  double scale = 1.0 / 255;
  std::array<double, 3> mean{0, 0, 0};
  std::array<double, 3> deviation{1, 1, 1};
};

}  // namespace penstock
