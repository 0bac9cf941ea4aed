#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace penstock::bench {

/// What the detector finds in any picture, each of a class of its own after the first.
inline constexpr std::size_t kFixedObjects = 19;

/// Of their boxes, beside that of what is bright. `track` takes boxes that all but coincide for one
/// object, so what passes over them must have another size. `half` needs a `side` of 640.
enum class FixedSize : std::uint8_t { same, half };

/// An ONNX file with the layers and sizes of YOLOv8n, a free batch and seeded weights. It takes RGB
/// from 0 to 1, and `side` is 320 or 640. So that its answers are known, one small branch more
/// gives class 0 to what is bright, and adds the fixed objects.
std::string make_detector(int side, bool in_halves, FixedSize size = FixedSize::same);

}  // namespace penstock::bench
