#include "tests/bench/harness/scene.hpp"

#include <algorithm>
#include <random>

namespace penstock::bench {
namespace {

constexpr int kBlockSide = 160;

std::vector<std::uint8_t> draw(std::size_t frame) {
  std::vector<std::uint8_t> bytes(kSceneBytes);
  std::minstd_rand noise(frame + 1);
  const Point centre = block_centre(frame);
  const auto in_block = [&](int x, int y) {
    return std::abs(x - centre.x) < kBlockSide / 2 && std::abs(y - centre.y) < kBlockSide / 2;
  };
  auto at = bytes.begin();
  for (int y = 0; y < kSceneHeight; ++y) {
    for (int x = 0; x < kSceneWidth; ++x) {
      const int ground = 50 + (x / 37 * 7 + y / 29 * 13) % 60 + static_cast<int>(noise() % 7);
      *at++ = static_cast<std::uint8_t>(in_block(x, y) ? kBlockY : ground);
    }
  }
  for (int y = 0; y < kSceneHeight; y += 2) {
    for (int x = 0; x < kSceneWidth; x += 2) {
      *at++ = static_cast<std::uint8_t>(in_block(x, y) ? kBlockU : 120 + x / 128);
      *at++ = static_cast<std::uint8_t>(in_block(x, y) ? kBlockV : 120 + y / 64);
    }
  }
  return bytes;
}

}  // namespace

bool has_box_on_block(const Record& record, std::size_t input) {
  // The block's place in the first frame is learnt as background, so nothing is owed there.
  if (input % kSceneFrames == 0) return record.data["width"].integer() == kSceneWidth;
  const Point centre = block_centre(input);
  const Value objects = record.data["objects"];
  return std::any_of(objects.begin(), objects.end(), [&](Value object) {
    const auto edge = [&](std::size_t k) { return object["box"].at(k).integer(); };
    return edge(0) < centre.x && centre.x < edge(2) && edge(1) < centre.y && centre.y < edge(3) &&
           edge(3) - edge(1) < 2 * std::int64_t{kBlockSide};
  });
}

Point block_centre(std::size_t input) {
  return {150 + 230 * static_cast<int>(input % kSceneFrames), kSceneHeight / 2};
}

Inputs make_scene(const Context& context, MemoryKind kind, std::uint32_t sources) {
  std::vector<std::vector<std::uint8_t>> frames;
  for (std::size_t frame = 0; frame < kSceneFrames; ++frame) frames.push_back(draw(frame));
  return {context, kind, sources * kSceneFrames, kSceneBytes,
          [&](std::size_t index, std::span<std::byte> memory) {
            std::ranges::copy(std::as_bytes(std::span(frames[index % kSceneFrames])),
                              memory.begin());
          }};
}

LoadSpec scene_load(const Inputs& scene) {
  return {
      .inputs = &scene,
      .sources = static_cast<std::uint32_t>(scene.count() / kSceneFrames),
      .format =
          FrameFormat{.width = kSceneWidth, .height = kSceneHeight, .matrix = ColorMatrix::bt709},
      .planes = {.offset = {0, kSceneWidth * kSceneHeight}, .pitch = {kSceneWidth, kSceneWidth}}};
}

std::vector<test::StageEntry> motion_stages() {
  return {{"preprocess",
           {{"width", 640}, {"height", 360}, {"color", "gray"}, {"interpolation", "area"}}},
          {"motion"}};
}

LoadSpec motion_load(const Inputs& scene, PipelineOptions options) {
  LoadSpec spec = scene_load(scene);
  spec.stages = motion_stages();
  spec.options = std::move(options);
  spec.is_right = has_box_on_block;
  return spec;
}

}  // namespace penstock::bench
