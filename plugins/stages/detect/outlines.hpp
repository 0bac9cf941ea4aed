#pragma once

#include "kernels/detect/detect.hpp"
#include "pipeline/api/data.hpp"

namespace penstock {

/// Adds an object's `keypoints` or `polygon` to an open table, if the head gives either. An empty
/// mask has no polygon, and one of several parts has that of the largest.
void write_outline(const kernels::Head& head, const kernels::DetectSource& source,
                   const kernels::DetectResult& result, int object, DataWriter& data);

}  // namespace penstock
