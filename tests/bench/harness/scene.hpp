#pragma once

#include "tests/bench/harness/load.hpp"

// The video of the benchmarks: 1080p NV12 with a textured ground, noise that differs from frame to
// frame, and a bright block that crosses the picture.

namespace penstock::bench {

inline constexpr int kSceneWidth = 1920;
inline constexpr int kSceneHeight = 1080;
inline constexpr std::size_t kSceneBytes = kSceneWidth * kSceneHeight * 3 / 2;
/// After so many the block starts again.
inline constexpr std::size_t kSceneFrames = 8;

/// The block's luma. Its chroma is kBlockU and kBlockV.
inline constexpr int kBlockY = 200;
inline constexpr int kBlockU = 110;
inline constexpr int kBlockV = 150;

struct Point {
  int x;
  int y;
};

Point block_centre(std::size_t input);

Inputs make_scene(const Context& context, MemoryKind kind, std::uint32_t sources);

/// With no stages yet.
LoadSpec scene_load(const Inputs& scene);

/// `preprocess` by area to 640×360 grey, then `motion`.
std::vector<test::StageEntry> motion_stages();
/// What those stages must give for that input.
bool has_box_on_block(const Record& record, std::size_t input);
LoadSpec motion_load(const Inputs& scene, PipelineOptions options = {});

}  // namespace penstock::bench
