#pragma once

#include "tests/bench/crops/classifier.hpp"
#include "tests/bench/harness/scene.hpp"

// Frames of the scene's size and with its bright block, on a ground whose colour tells the place.
// U rises from left to right and V from top to bottom. The brightness differs from one input to the
// next, and between the same frames of neighbouring sources.

namespace penstock::bench {

/// In a frame's pixels.
struct Area {
  double x1;
  double y1;
  double x2;
  double y2;
};

inline constexpr Area kWholeFrame{0, 0, kSceneWidth, kSceneHeight};

/// Writes that part of an input's frame as dense NV12. Its edges are even numbers.
void paint_ramps(std::size_t input, const Area& area, std::span<std::byte> memory);

/// It reads no pixels, so a sink can afford it for every object.
Rgb mean_of_ramps(std::size_t input, const Area& area);

}  // namespace penstock::bench
