#include "tests/bench/fleet/traffic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace penstock::bench {
namespace {

// In fractions of the picture. The block is square.
constexpr std::array kLanes{0.3, 0.7};
constexpr double kFirstX = 0.1;
constexpr double kWayX = 0.8;
constexpr double kBlockHeight = 1.0 / 6;

/// The default `min_hits` of `track`.
constexpr int kHitsToTrack = 3;

struct Place {
  double x;
  double y;
};

Place block_centre(int group_frames, std::int64_t frame) {
  return {kFirstX + kWayX * static_cast<double>(frame % group_frames) / group_frames,
          kLanes[frame / group_frames % kLanes.size()]};
}

}  // namespace

void draw_traffic(const VideoMode& mode, int frame, std::span<std::uint8_t> picture) {
  const int group_frames = kKeyframeIntervalS * mode.fps;
  const Place centre = block_centre(group_frames, frame);
  const double reach = frame % group_frames == 0 ? 0 : kBlockHeight * mode.height / 2;
  std::minstd_rand noise(frame + 1);
  auto at = picture.begin();
  for (int y = 0; y < mode.height; ++y) {
    const bool is_in_lane = std::abs(y - centre.y * mode.height) < reach;
    for (int x = 0; x < mode.width; ++x) {
      const bool is_block = is_in_lane && std::abs(x - centre.x * mode.width) < reach;
      const int level = is_block ? 195 : 50 + (x / 23 * 11 + y / 17 * 19) % 64;
      *at++ = static_cast<std::uint8_t>(level + noise() % 13);
    }
  }
  for (int y = 0; y < mode.height; y += 2) {
    for (int x = 0; x < mode.width; x += 2) {
      *at++ = static_cast<std::uint8_t>(116 + 24 * x / mode.width);
      *at++ = static_cast<std::uint8_t>(116 + 24 * y / mode.height);
    }
  }
}

Clip traffic_clip(const VideoMode& mode, const std::string& cache_folder) {
  return make_clip(
      {.name = "traffic",
       .mode = mode,
       .group_frames = kKeyframeIntervalS * mode.fps,
       .groups = kLanes.size(),
       .meets_bit_rate = true,
       .draw = [&](int frame,
                   std::span<std::uint8_t> picture) { draw_traffic(mode, frame, picture); }},
      cache_folder);
}

std::optional<std::int64_t> frame_showing(const Clip& clip, const RelativeBox& box) {
  if (box.is_loose) return std::nullopt;
  const double x = (box.left + box.right) / 2;
  const std::int64_t step = std::llround((x - kFirstX) / kWayX * clip.group_frames);
  if (step < 1 || step >= clip.group_frames) return std::nullopt;
  for (std::int64_t frame = step; frame < std::ssize(clip.frames); frame += clip.group_frames) {
    if (is_on_block(clip, frame, box)) return frame;
  }
  return std::nullopt;
}

bool must_show_block(const Clip& clip, std::int64_t frame, std::int64_t in_a_row) {
  return std::min(frame % clip.group_frames, in_a_row) >= kHitsToTrack;
}

bool is_on_block(const Clip& clip, std::int64_t frame, const RelativeBox& box) {
  const Place centre = block_centre(clip.group_frames, frame);
  return box.left < centre.x && centre.x < box.right && box.top < centre.y &&
         centre.y < box.bottom && (box.is_loose || box.bottom - box.top < 2 * kBlockHeight);
}

}  // namespace penstock::bench
