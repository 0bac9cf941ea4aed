#pragma once

#include <opencv2/core/mat.hpp>
#include <span>
#include <string_view>

#include "pipeline/api/record.hpp"

namespace penstock {

/// The `data` of one record.
struct StageResult {
  std::string_view stage;
  Value data;
};

/// Draws the source's lines and zones on an upright RGB picture of any size, and the objects in
/// `results`, which are one frame's, in the order of the stages.
void annotate(cv::Mat& picture, const SourceInfo& source, std::span<const StageResult> results);

/// Draws one object, if it has a `box`, which is in the pixels of a frame of that size.
void mark_object(cv::Mat& picture, Value object, cv::Size frame);

}  // namespace penstock
