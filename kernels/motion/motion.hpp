#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/picture.hpp"

// Boxes around what moves in u8 pictures. All arithmetic is on integers, so the twins agree
// exactly, whatever the batching. The steps are in exposure.hpp, lighting.hpp, background.hpp
// and blobs.hpp.

namespace penstock::kernels {

inline constexpr int kMaxMotionBoxes = 256;
/// The step that takes a moving mean all the way to the newest value.
inline constexpr int kWholeStep = 1 << 12;

/// In the picture's pixels; `x2` and `y2` are just outside.
struct MotionBox {
  std::uint16_t x1;
  std::uint16_t y1;
  std::uint16_t x2;
  std::uint16_t y2;
  std::int32_t area;  ///< Its pixels that differ from the background.
};

struct MotionResult {
  int found;  ///< If there are more than fit, the largest are kept; of equals, the uppermost.
  int area;   ///< Of all that were found.
  std::array<MotionBox, kMaxMotionBoxes> boxes;  ///< In no order.
};

/// Corners in the picture's pixels.
using Polygon = std::vector<std::array<double, 2>>;

/// Which pixels of a source are looked at.
struct MotionWatch {
  std::vector<std::uint16_t> pixels;  ///< For each cell, a bit for each pixel.
  std::vector<std::int32_t> probes;   ///< The cells where exposure is measured; -1 for none.
};

/// Watches the pixels of `content` whose centres lie in none of `masks`.
MotionWatch plan_watch(const Picture& picture, const Rect& content, std::span<const Polygon> masks);

// Both are multiples of 16, which is the alignment that they need.
std::size_t motion_state_bytes(const Picture& picture);
std::size_t motion_scratch_bytes(const Picture& picture);

struct MotionEntry {
  const std::byte* picture = nullptr;
  std::byte* state = nullptr;
  std::byte* scratch = nullptr;
  MotionResult* result = nullptr;
  const std::uint16_t* watched = nullptr;  ///< These two are a `MotionWatch`.
  const std::int32_t* probes = nullptr;
  std::uint32_t run = 0;     ///< On the first of a source's adjacent entries their number, else 0.
  std::uint32_t now_ms = 0;  ///< It may wrap.
  std::uint32_t history_ms = 0;  ///< What has covered a cell this long joins it once still.
  int learning = 0;              ///< How far the background moves towards this picture.
  int following = 0;             ///< The same for the short memory that tells moving from still.
  int threshold = 0;             ///< In grey levels.
  int min_area = 1;              ///< In pixels.
  bool reset = false;            ///< `state` holds nothing yet.
};

struct MotionArgs {
  Table<MotionEntry> table;
  Picture picture;
};

void motion_cpu(const MotionArgs& args);
void motion_cuda(const MotionArgs& args, CUstream_st* stream);

}  // namespace penstock::kernels
