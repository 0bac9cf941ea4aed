#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace penstock::bench {

struct VideoMode {
  auto operator<=>(const VideoMode&) const = default;

  int width;
  int height;
  int fps;
  int kbit_per_s;
};

/// H.264 as a camera would send it: High profile, with no frame out of order. It begins at a
/// keyframe and can be played in a loop.
struct Clip {
  double kbit_per_s() const;

  int fps = 0;
  int group_frames = 0;             ///< From one keyframe to the next.
  std::vector<std::string> frames;  ///< Each is a byte stream.
};

struct ClipRecipe {
  /// With the numbers below, it names the cached file. It must change whenever `draw` does.
  std::string name;
  VideoMode mode;
  int group_frames;
  int groups = 1;
  /// On a clip this short the encoder can miss its bit rate by far. This takes longer, and meets
  /// it.
  bool meets_bit_rate = false;
  /// Fills in an NV12 picture.
  std::function<void(int frame, std::span<std::uint8_t> picture)> draw;
};

/// Reads the clip from `cache_folder`, or encodes it and leaves it there. The folder may be "".
Clip make_clip(const ClipRecipe& recipe, const std::string& cache_folder);

}  // namespace penstock::bench
