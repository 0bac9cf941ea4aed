#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/motion/layout.hpp"

namespace penstock::kernels {
namespace {

using motion::kCellSide;
using motion::kProbes;

/// Clears the pixels of a row whose centres are inside `mask`, by the even-odd rule.
void mask_row(const Polygon& mask, double y, std::vector<char>& row) {
  std::vector<std::ptrdiff_t> crossings;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    const auto [x1, y1] = mask[i];
    const auto [x2, y2] = mask[(i + 1) % mask.size()];
    if ((y1 <= y) == (y2 <= y)) continue;
    const double x = x1 + (y - y1) / (y2 - y1) * (x2 - x1);
    crossings.push_back(
        std::lround(std::clamp(std::ceil(x - 0.5), 0.0, static_cast<double>(row.size()))));
  }
  std::ranges::sort(crossings);
  for (std::size_t i = 0; i < crossings.size(); i += 2) {
    std::fill(row.begin() + crossings[i], row.begin() + crossings[i + 1], 0);
  }
}

/// One from each equal share of the watched cells, at no regular place that a pattern could match.
std::vector<std::int32_t> spread_probes(const std::vector<std::uint16_t>& pixels) {
  std::vector<std::int32_t> cells;
  for (std::size_t cell = 0; cell < pixels.size(); ++cell) {
    if (pixels[cell] != 0) cells.push_back(static_cast<std::int32_t>(cell));
  }
  std::minstd_rand random;  // With its default seed: results must repeat.
  std::vector<std::int32_t> probes(kProbes, -1);
  for (std::size_t i = 0; i < probes.size(); ++i) {
    const std::size_t from = i * cells.size() / kProbes;
    const std::size_t to = (i + 1) * cells.size() / kProbes;
    if (to > from) probes[i] = cells[from + random() % (to - from)];
  }
  return probes;
}

}  // namespace

MotionWatch plan_watch(const Picture& picture, const Rect& content,
                       std::span<const Polygon> masks) {
  const motion::Grid grid(picture);
  std::vector<std::uint16_t> pixels(grid.cells());
  std::vector<char> row;
  for (int y = content.y; y < content.y + content.height; ++y) {
    row.assign(picture.width, 1);
    for (const Polygon& mask : masks) mask_row(mask, y + 0.5, row);
    for (int x = content.x; x < content.x + content.width; ++x) {
      pixels[y / kCellSide * grid.columns + x / kCellSide] |=
          static_cast<std::uint16_t>(row[x] << (y % kCellSide * kCellSide + x % kCellSide));
    }
  }
  std::vector<std::int32_t> probes = spread_probes(pixels);
  return {std::move(pixels), std::move(probes)};
}

std::size_t motion_state_bytes(const Picture& picture) {
  return (motion::Grid(picture).cells() * sizeof(motion::Cell) + sizeof(motion::Lighting) + 15) /
         16 * 16;
}

std::size_t motion_scratch_bytes(const Picture& picture) {
  using motion::Scratch;
  return (Scratch::kFixedBytes + motion::Grid(picture).words() * Scratch::kWordBytes + 15) / 16 *
         16;
}

}  // namespace penstock::kernels
