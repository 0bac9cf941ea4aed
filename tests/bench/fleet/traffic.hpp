#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/bench/rtsp/clip.hpp"

// What the fleet's cameras see: a textured ground under fresh noise in every frame, and a bright
// block that crosses it once between two keyframes, in two lanes by turns. Keyframes show the empty
// ground, so `motion` learns a clean background wherever it starts.

namespace penstock::bench {

inline constexpr int kKeyframeIntervalS = 2;
inline constexpr VideoMode kFullHd{1920, 1080, 30, 4000};

/// In fractions of the picture.
struct RelativeBox {
  float left;
  float top;
  float right;
  float bottom;
  /// It is the detector's, which is much larger than the block and only about centred on it.
  bool is_loose = false;
};

/// Fills in an NV12 picture.
void draw_traffic(const VideoMode& mode, int frame, std::span<std::uint8_t> picture);
Clip traffic_clip(const VideoMode& mode, const std::string& cache_folder);

/// The frame of the clip that has the block where this box is, if any has.
std::optional<std::int64_t> frame_showing(const Clip& clip, const RelativeBox& box);

/// Whether `track` has seen the block often enough to report it in this frame, when the last
/// `in_a_row` frames, this one included, were all processed.
bool must_show_block(const Clip& clip, std::int64_t frame, std::int64_t in_a_row);
bool is_on_block(const Clip& clip, std::int64_t frame, const RelativeBox& box);

}  // namespace penstock::bench
