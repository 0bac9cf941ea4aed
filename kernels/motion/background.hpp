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
/// One pixel of each row and column of a cell. They stand for it where a sample will do.
inline constexpr std::uint32_t kSentinels = 0b0100'0001'1000'0010;
/// A change by the threshold in this many pixels of a cell is more than noise or a soft shadow.
inline constexpr int kChangePixels = 12;
/// How long a cell stays lively after a change.
inline constexpr std::uint32_t kLivelyMs = 500;

/// A cell's grey levels, a byte each.
struct Greys {
  std::array<std::uint32_t, kCellSide> rows;

  PENSTOCK_TWIN int operator[](int pixel) const {
    return static_cast<int>(rows[pixel / kCellSide] >> (pixel % kCellSide * 8) & 255);
  }

  PENSTOCK_TWIN int sum() const {
    std::uint32_t halves = 0;
    PENSTOCK_UNROLL
    for (int line = 0; line < kCellSide; ++line) {
      halves += (rows[line] & 0x00ff00ff) + (rows[line] >> 8 & 0x00ff00ff);
    }
    return static_cast<int>((halves & 0xffff) + (halves >> 16));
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
    PENSTOCK_ROLLED
    for (int i = 0; i < kCellSide; ++i) {
      greys.rows[line] |= grey_at(picture, data, std::min(left + i, picture.width - 1), y) << 8 * i;
    }
  }
  return greys;
}

PENSTOCK_TWIN Cell first_cell(const Greys& greys, const MotionEntry& entry) {
  Cell cell{.recent_light = static_cast<std::uint16_t>(greys.sum() * 16),
            .changed_ms = entry.now_ms - kLivelyMs,
            .clear_ms = entry.now_ms};
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    cell.background[i] = static_cast<std::uint16_t>(greys[i] << 8);
  }
  return cell;
}

/// Under an object the background follows the exposure alone, so that the object leaves no trail.
PENSTOCK_TWIN void learn(Cell& cell, const Greys& greys, const Shift* shifts, int learning) {
  const auto moved = [&](int pixel, int way) {
    static_assert(kWholeStep == 1 << 12);
    return cell.background[pixel] + ((way * learning + kWholeStep / 2) >> 12);
  };
  if (cell.is_covered != 0) {
    PENSTOCK_UNROLL
    for (int i = 0; i < kCellPixels; ++i) {
      const int way = shifts[cell.level(i) / kBandLevels].usual * 256;
      cell.background[i] = static_cast<std::uint16_t>(std::clamp(moved(i, way), 0, 255 * 256));
    }
  } else {
    PENSTOCK_UNROLL
    for (int i = 0; i < kCellPixels; ++i) {
      cell.background[i] =
          static_cast<std::uint16_t>(moved(i, greys[i] * 256 - cell.background[i]));
    }
  }
}

/// Takes what the cell shows for background, at the exposure of the rest of the background.
PENSTOCK_TWIN void absorb(Cell& cell, const Greys& greys, const Shift* shifts) {
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    const int level = std::clamp(greys[i] + shifts[greys[i] / kBandLevels].undo, 0, 255);
    cell.background[i] = static_cast<std::uint16_t>(level << 8);
  }
  cell.recent_contrast = 0;
}

/// Whether a cell's sum has left its recent value by more than noise would make it, and by more
/// than a camera's drift would: an edge through the cell that has moved by a pixel.
PENSTOCK_TWIN bool is_brisk(int change, const Greys& greys, int contrast, int threshold) {
  const int beyond_noise = change - kChangePixels * threshold;
  if (beyond_noise <= 0) return false;
  int darkest = 255;
  int brightest = 0;
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    darkest = std::min(darkest, greys[i]);
    brightest = std::max(brightest, greys[i]);
  }
  // An edge that has just left the cell shows in its contrast alone.
  const int edge = std::max(brightest - darkest, std::abs(contrast) / kCellPixels);
  return beyond_noise > kCellSide * edge;
}

/// Exposure changes a cell's light but not its contrast, and a new estimate of exposure does the
/// opposite. Motion changes both.
PENSTOCK_TWIN void note_change(Cell& cell, const Greys& greys, const Shift* shifts,
                               const MotionEntry& entry) {
  int behind = 0;
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) behind += cell.background[i];
  const int undo = shifts[greys.sum() / (kCellPixels * kBandLevels)].undo;
  const int contrast = greys.sum() + kCellPixels * undo - behind / 256;
  const int of_contrast = contrast * 16 - cell.recent_contrast;
  const int of_light = greys.sum() * 16 - cell.recent_light;
  int step = entry.following / 16;
  const int change = std::min(std::abs(of_contrast), std::abs(of_light)) / 16;
  if (is_brisk(change, greys, contrast, entry.threshold)) {
    cell.changed_ms = entry.now_ms;
    step = kWholeStep / 16;
  }
  cell.recent_contrast += of_contrast * step / (kWholeStep / 16);
  cell.recent_light =
      static_cast<std::uint16_t>(cell.recent_light + of_light * step / (kWholeStep / 16));
}

/// Those of the pixels `kAmong` that differ from the background.
template <std::uint32_t kAmong>
PENSTOCK_TWIN std::uint32_t differing(const Cell& cell, const Greys& greys, const Shift* shifts,
                                      int threshold) {
  std::uint32_t pixels = 0;
  PENSTOCK_UNROLL
  for (int i = 0; i < kCellPixels; ++i) {
    if ((kAmong >> i & 1) == 0) continue;
    const Shift shift = shifts[cell.level(i) / kBandLevels];
    const int difference = greys[i] - cell.level(i);
    const int excess = std::max(difference - shift.most, shift.least - difference);
    pixels |= static_cast<std::uint32_t>(excess > threshold) << i;
  }
  return pixels;
}

/// Compares a cell with its background, and brings that up to date.
PENSTOCK_TWIN Mark advance(Cell& cell, const Greys& greys, std::uint32_t watched,
                           const Shift* shifts, const MotionEntry& entry) {
  // An edge cannot cover a cell without reaching a sentinel, so most cells end with those.
  std::uint32_t pixels = differing<kSentinels>(cell, greys, shifts, entry.threshold);
  if (pixels != 0) pixels |= differing<~kSentinels>(cell, greys, shifts, entry.threshold);
  pixels &= watched;
  note_change(cell, greys, shifts, entry);
  const bool is_lively = entry.now_ms - cell.changed_ms < kLivelyMs;
  bool is_covered = pixels != 0 && count_bits(pixels) >= kCoverPixels;
  if (is_covered && !is_lively && entry.now_ms - cell.clear_ms > entry.history_ms) {
    absorb(cell, greys, shifts);
    is_covered = false;
  }
  cell.is_covered = is_covered ? 1 : 0;
  if (!is_covered) cell.clear_ms = entry.now_ms;
  if (entry.learning > 0) learn(cell, greys, shifts, entry.learning);
  return {static_cast<std::uint16_t>(is_covered ? pixels : 0), is_lively};
}

}  // namespace penstock::kernels::motion
