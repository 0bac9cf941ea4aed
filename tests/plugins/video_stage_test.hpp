#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "tests/support/harness.hpp"

namespace penstock::test {

/// A frame with its pixels, and rows with no padding.
struct Still {
  FrameFormat format;
  std::vector<std::uint8_t> bytes;
  Planes planes;
};

inline Still grey_still(int width, int height, const std::function<double(int, int)>& level) {
  Still still{
      {static_cast<std::uint32_t>(width), static_cast<std::uint32_t>(height), PixelFormat::gray}};
  still.planes.pitch[0] = still.format.width;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      still.bytes.push_back(static_cast<std::uint8_t>(std::clamp(level(x, y) + 0.5, 0.0, 255.0)));
    }
  }
  return still;
}

inline std::vector<double> numbers_in(Value list) {
  std::vector<double> numbers;
  for (const Value number : list) numbers.push_back(number.number());
  return numbers;
}

inline Registry builtin_registry() {
  Registry registry;
  add_builtin_types(registry);
  return registry;
}

/// Runs clips through `preprocess` and one more stage.
class VideoStageTest : public OnDevice {
 protected:
  struct Clip {
    std::vector<Still> stills;
    Setting::Table overrides;
    double rate_hz = 10;
  };

  /// The last stage's records, by clip. Each clip is a source.
  std::vector<std::vector<Kept>> run(const Setting::Table& preprocess, const StageEntry& stage,
                                     const std::vector<Clip>& clips,
                                     PipelineOptions options = {.lanes = 2, .max_batch = 4}) {
    Harness harness(device);
    harness.add_pipeline(registry_, {.kind = Kind::video}, {{"preprocess", preprocess}, stage},
                         std::move(options));
    for (std::size_t i = 0; i < clips.size(); ++i) {
      const auto source =
          harness.attach(std::to_string(i), {.ring_slots = 32, .overrides = clips[i].overrides});
      for (std::size_t n = 0; n < clips[i].stills.size(); ++n) {
        const Still& still = clips[i].stills[n];
        Harness::feed(
            *source, std::as_bytes(std::span(still.bytes)), still.format,
            {.planes = still.planes, .pts_ns = to_ns(static_cast<double>(n) / clips[i].rate_hz)});
      }
    }
    harness.drain();
    std::vector<std::vector<Kept>> records;
    for (std::size_t i = 0; i < clips.size(); ++i) {
      records.push_back(harness.records(stage.type, std::to_string(i)));
      if (records.back().size() != clips[i].stills.size()) {
        throw std::runtime_error("a frame gave no record, or several");
      }
    }
    return records;
  }

 private:
  Registry registry_ = builtin_registry();
};

}  // namespace penstock::test
