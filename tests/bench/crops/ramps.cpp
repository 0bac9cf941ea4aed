#include "tests/bench/crops/ramps.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace penstock::bench {
namespace {

constexpr double kBlockReach = 80;
constexpr int kNoiseLevels = 8;

struct Yuv {
  double y;
  double u;
  double v;
};

/// It is linear in the place, and with its noise it stays within RGB's range. So an area's mean
/// colour is that of its centre. It is also too dark for the detector to take it for the block.
Yuv ground_at(std::size_t input, double x, double y) {
  return {88 + 3 * static_cast<double>(input % (kSceneFrames + 1)), 98 + 60 * x / kSceneWidth,
          96 + 64 * y / kSceneHeight};
}

Yuv ground_of(std::size_t input, const Area& area) {
  return ground_at(input, (area.x1 + area.x2) / 2, (area.y1 + area.y2) / 2);
}

Area block_of(std::size_t input) {
  const Point centre = block_centre(input);
  return {centre.x - kBlockReach, centre.y - kBlockReach, centre.x + kBlockReach,
          centre.y + kBlockReach};
}

double pixels_in(const Area& area) {
  return std::max(area.x2 - area.x1, 0.0) * std::max(area.y2 - area.y1, 0.0);
}

}  // namespace

void paint_ramps(std::size_t input, const Area& area, std::span<std::byte> memory) {
  const Area block = block_of(input);
  const auto in_block = [&](int x, int y) {
    return block.x1 <= x && x < block.x2 && block.y1 <= y && y < block.y2;
  };
  const Point first{static_cast<int>(area.x1), static_cast<int>(area.y1)};
  const Point end{static_cast<int>(area.x2), static_cast<int>(area.y2)};
  const int darkest = static_cast<int>(ground_of(input, area).y) - kNoiseLevels;
  std::minstd_rand noise(input + 1);
  auto at = memory.begin();
  for (int y = first.y; y < end.y; ++y) {
    for (int x = first.x; x < end.x; ++x) {
      const int ground = darkest + static_cast<int>(noise() % (2 * kNoiseLevels + 1));
      *at++ = static_cast<std::byte>(in_block(x, y) ? kBlockY : ground);
    }
  }
  for (int y = first.y; y < end.y; y += 2) {
    for (int x = first.x; x < end.x; x += 2) {
      const Yuv ground = ground_at(input, x + 1, y + 1);
      *at++ = static_cast<std::byte>(in_block(x, y) ? kBlockU : std::lround(ground.u));
      *at++ = static_cast<std::byte>(in_block(x, y) ? kBlockV : std::lround(ground.v));
    }
  }
}

Rgb mean_of_ramps(std::size_t input, const Area& area) {
  const Area block = block_of(input);
  const Area both{std::max(area.x1, block.x1), std::max(area.y1, block.y1),
                  std::min(area.x2, block.x2), std::min(area.y2, block.y2)};
  const double share = pixels_in(both) / pixels_in(area);
  const Yuv ground = ground_of(input, area);
  const Yuv hidden = ground_of(input, both);
  // This is BT.709 in limited range.
  const double y = (ground.y + share * (kBlockY - hidden.y) - 16) / 219;
  const double u = (ground.u + share * (kBlockU - hidden.u) - 128) / 224;
  const double v = (ground.v + share * (kBlockV - hidden.v) - 128) / 224;
  return {y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u};
}

}  // namespace penstock::bench
