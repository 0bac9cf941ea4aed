#pragma once

#include <opencv2/core.hpp>

#include "kernels/preprocess/preprocess.hpp"

// The CPU twin's averages by area. Each gives the levels that the GPU gives.

namespace penstock::kernels {

/// For one channel, and sides that are multiples of 3. No mean of nine levels is near enough to a
/// tie for the GPU's floats to round it another way.
void average_thirds(const cv::Mat& from, cv::Mat& to);

/// Turns `stored` upright and shrinks it to `size`, at any ratio. `scale` is its `area_scale`.
void average_upright(const cv::Mat& stored, Turn turn, cv::Size size, float scale, cv::Mat& to);

}  // namespace penstock::kernels
