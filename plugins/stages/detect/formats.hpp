#pragma once

#include "kernels/detect/detect.hpp"
#include "pipeline/api/shape.hpp"
#include "plugins/models/labels.hpp"

namespace penstock {

/// How to read one model's outputs.
struct HeadReading {
  kernels::Head head;
  /// One for each class. Where the model gives the class as a number, there may be too few.
  Labels labels;
  bool is_named = false;  ///< Else `labels` are numbers.
  float iou = 0.45F;      ///< Unless the stage has its own.
};

Param format_param();

/// Throws `SettingError` if the outputs are not of the model's family or of the stage's `format`,
/// or its labels do not fit.
HeadReading plan_decoding(const Setting& params, const Shape& input);

}  // namespace penstock
