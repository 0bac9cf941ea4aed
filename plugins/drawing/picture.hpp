#pragma once

#include <opencv2/core/mat.hpp>

#include "pipeline/api/record.hpp"

namespace penstock {

cv::Size upright_size(const FrameFormat& format);

/// The largest size of the same shape within `bounds`, and at least a pixel each way.
cv::Size fitted(cv::Size size, cv::Size bounds);

/// The frame as an upright RGB picture of `size`, in memory of its own. One in GPU memory is
/// downloaded first.
cv::Mat upright_picture(const Frame& frame, cv::Size size);

}  // namespace penstock
