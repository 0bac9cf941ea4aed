#pragma once

#include <cstddef>
#include <string>

namespace penstock::bench {

/// What the detector finds in any picture, each of a class of its own after the first.
inline constexpr std::size_t kFixedObjects = 19;

/// An ONNX file with the layers and sizes of YOLOv8n, a free batch and seeded weights. It takes RGB
/// from 0 to 1, and `side` is 320 or 640. So that its answers are known, one small branch more
/// gives class 0 to what is bright, and adds the fixed objects.
std::string make_detector(int side, bool in_halves);

}  // namespace penstock::bench
