#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/intrinsics.hpp"
#include "kernels/motion/layout.hpp"

// The background model. Given the shifts of exposure, a cell depends on no other cell.

namespace penstock::kernels::motion {

/// Fewer differing pixels than this in a cell are noise, or an edge that trembles.
inline constexpr int kCoverPixels = 6;
/// A cell has changed if its contrast has, by the threshold in this many pixels.
inline constexpr int kChangePixels = 6;
/// How long a cell stays lively after a change.
inline constexpr std::uint32_t kLivelyMs = 500;

/// A cell's grey levels, a byte each.
struct Greys {
  std::array<std::uint32_t, kCellSide> rows;

  PENSTOCK_TWIN int operator[](int pixel) const {
    return static_cast<int>(rows[pixel / kCellSide] >> (pixel % kCellSide * 8) & 255);
  }
};

PENSTOCK_TWIN std::uint32_t grey_at(const Picture& picture, const std::uint8_t* data, int x,
                                    int y) {
  const std::uint32_t first = data[picture.index(x, y, 0)];
  if (picture.channels == 1) return first;
  const std::uint32_t green = data[picture.index(x, y, 1)];
  const std::uint32_t last = data[picture.index(x, y, 2)];
  const std::uint32_t others = picture.blue_first ? 29 * first + 77 * last : 77 * first + 29 * last;
  return (others + 150 * green + 128) >> 8;
}

/// Past the picture's edges, the last pixel repeats.
PENSTOCK_TWIN Greys load_greys(const Picture& picture, const std::byte* memory, int column,
                               int row) {
  const auto* data = reinterpret_cast<const std::uint8_t*>(memory);
  const bool by_words = picture.channels == 1 && picture.width % kCellSide == 0 &&
                        reinterpret_cast<std::uintptr_t>(data) % kCellSide == 0;
  const int left = column * kCellSide;
  Greys greys{};
  PENSTOCK_UNROLL
  for (int line = 0; line < kCellSide; ++line) {
    const int y = std::min(row * kCellSide + line, picture.height - 1);
    if (by_words) {
      greys.rows[line] = *reinterpret_cast<const std::uint32_t*>(&data[y * picture.width + left]);
      continue;
    }
    for (int i = 0; i < kCellSide; ++i) {
      greys.rows[line] |= grey_at(picture, data, std::min(left + i, picture.width - 1), y) << 8 * i;
    }
  }
  return greys;
}

PENSTOCK_TWIN Cell first_cell(const Greys& greys, const MotionEntry& entry) {
  Cell cell{.changed_ms = entry.now_ms - kLivelyMs, .clear_ms = entry.now_ms};
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    cell.background[i] = static_cast<std::uint16_t>(greys[i] << 8);
  }
  return cell;
}

/// Under an object the background follows the exposure alone, so that the object leaves no trail.
PENSTOCK_TWIN void learn(Cell& cell, const Greys& greys, const Shift* shifts, int learning) {
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    const int old = cell.background[i];
    const int way = cell.is_covered != 0 ? shifts[cell.level(i) / kBandLevels].usual * 256
                                         : greys[i] * 256 - old;
    const int step = (way * learning + kFullLearning / 2) >> 12;
    static_assert(kFullLearning == 1 << 12);
    cell.background[i] = static_cast<std::uint16_t>(std::clamp(old + step, 0, 255 * 256));
  }
}

/// Takes what the cell shows for background, at the exposure of the rest of the background.
PENSTOCK_TWIN void absorb(Cell& cell, const Greys& greys, const Shift* shifts) {
  // The band whose level, once shifted, is nearest to the cell's.
  int sum = 0;
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) sum += greys[i];
  int shift = 0;
  int least_miss = 1024;
  for (int band = 0; band < kBands; ++band) {
    const int level = band * kBandLevels + kBandLevels / 2;
    const int miss = std::abs(level + shifts[band].usual - sum / kCellPixels);
    if (miss < least_miss) shift = shifts[band].usual;
    least_miss = std::min(least_miss, miss);
  }
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    cell.background[i] = static_cast<std::uint16_t>(std::clamp(greys[i] - shift, 0, 255) << 8);
  }
  cell.contrast = 0;
}

/// Compares a cell with its background, and brings that up to date.
PENSTOCK_TWIN Mark advance(Cell& cell, const Greys& greys, std::uint32_t watched,
                           const Shift* shifts, const MotionEntry& entry) {
  std::uint32_t pixels = 0;
  int contrast = 0;
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    const int level = cell.level(i);
    const Shift shift = shifts[level / kBandLevels];
    const int difference = greys[i] - level;
    const int excess = std::max(difference - shift.most, shift.least - difference);
    pixels |= static_cast<std::uint32_t>(excess > entry.threshold) << i;
    contrast += difference - shift.usual;
  }
  if (std::abs(contrast - cell.contrast) > kChangePixels * entry.threshold) {
    cell.contrast = contrast;
    cell.changed_ms = entry.now_ms;
  }
  pixels &= watched;
  const std::uint32_t still_ms = entry.now_ms - cell.changed_ms;
  bool is_covered = pixels != 0 && count_bits(pixels) >= kCoverPixels;
  if (is_covered && std::min(still_ms, entry.now_ms - cell.clear_ms) > entry.history_ms) {
    absorb(cell, greys, shifts);
    is_covered = false;
  }
  cell.is_covered = is_covered ? 1 : 0;
  if (!is_covered) cell.clear_ms = entry.now_ms;
  if (entry.learning > 0) learn(cell, greys, shifts, entry.learning);
  return {static_cast<std::uint16_t>(is_covered ? pixels : 0), still_ms < kLivelyMs};
}

}  // namespace penstock::kernels::motion
