#include "kernels/preprocess/preprocess.hpp"

#include <opencv2/imgproc.hpp>

#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

constexpr std::array<Component, 3> kNv12{{{}, {1, 0, 2}, {1, 1, 2}}};
constexpr std::array<Component, 3> kI420{{{}, {1, 0, 1}, {2, 0, 1}}};
constexpr std::array<Encoding, 7> kEncodings{{
    {ColorModel::yuv420, kNv12, 0.2126, 0.0722, false},
    {ColorModel::yuv420, kNv12, 0.299, 0.114, true},
    {ColorModel::yuv420, kI420, 0.2627, 0.0593, false},
    {ColorModel::rgb, {{{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}}},
    {ColorModel::rgb, {{{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}}},
    {ColorModel::rgb, {{{0, 1, 4}, {0, 2, 4}, {0, 3, 4}}}},
    {ColorModel::gray},
}};

/// A frame of noise, which hides no misplaced tap, with rows and planes at odd addresses.
struct Frame {
  Encoding encoding;
  Placement placement;
  std::vector<cv::Mat> components;
  std::vector<std::byte> bytes;
  std::array<std::uint32_t, 3> offset{};
  std::array<std::uint32_t, 3> pitch{};

  bool is_chroma(int index) const { return index > 0 && encoding.model == ColorModel::yuv420; }

  void fill(cv::RNG& random, cv::Size size) {
    cv::Mat plane;
    for (int i = 0; i < (encoding.model == ColorModel::gray ? 1 : 3); ++i) {
      const Component& component = encoding.components[i];
      if (i == 0 || component.plane != encoding.components[i - 1].plane) {
        const int by = is_chroma(i) ? 2 : 1;
        plane =
            noise(random, divide_up(size.width, by), divide_up(size.height, by), component.step);
        const std::size_t row_bytes = plane.step;
        const std::size_t at = bytes.size() + random.uniform(0, 5);
        const std::size_t step = row_bytes + random.uniform(0, 9);
        bytes.resize(at + (plane.rows - 1) * step + row_bytes, Memory::kPoison);
        plane.copyTo(cv::Mat(plane.size(), plane.type(), &bytes[at], step));
        offset[component.plane] = static_cast<std::uint32_t>(at);
        pitch[component.plane] = static_cast<std::uint32_t>(step);
      }
      cv::extractChannel(plane, components.emplace_back(), component.offset);
    }
  }
};

Rect random_part(cv::RNG& random, int width, int height) {
  if (random.uniform(0, 2) == 0) return {0, 0, width, height};
  const int x = random.uniform(0, width / 3 + 1);
  const int y = random.uniform(0, height / 3 + 1);
  return {x, y, random.uniform(1, width - x + 1), random.uniform(1, height - y + 1)};
}

/// Every encoding under every turn, by both interpolations, at whole ratios and at any.
std::vector<Frame> mixed_frames(cv::RNG& random, const Picture& picture) {
  std::vector<Frame> frames;
  for (int i = 0; i < 7 * 8 * 2; ++i) {
    Frame& frame = frames.emplace_back();
    frame.encoding = kEncodings[i % 7];
    auto& [crop, turn, target, by_area] = frame.placement;
    turn = {(i & 1) != 0, (i & 2) != 0, (i & 4) != 0};
    by_area = (i & 8) != 0;
    target = random_part(random, picture.width, picture.height);
    cv::Size size(random.uniform(1, 4 * picture.width), random.uniform(1, 4 * picture.width));
    crop = random_part(random, size.width, size.height);
    if (const int ratio = random.uniform(-3, 5); ratio > 0) {
      size = cv::Size(target.width, target.height) * ratio;
      if (turn.transpose) std::swap(size.width, size.height);
      crop = {0, 0, size.width, size.height};
    }
    frame.fill(random, size);
  }
  return frames;
}

cv::Mat resized_component(const Frame& frame, int index) {
  const auto& [crop, turn, target, by_area] = frame.placement;
  cv::Rect part = cv_rect(crop);
  if (frame.is_chroma(index)) {
    part = {cv::Point(part.x / 2, part.y / 2),
            cv::Point((part.br().x + 1) / 2, (part.br().y + 1) / 2)};
  }
  cv::Size size(target.width, target.height);
  if (turn.transpose) std::swap(size.width, size.height);
  // Averages are taken unrounded; linear taps keep the fixed point that OpenCV uses on bytes.
  const bool averages =
      by_area ? size.width <= part.width && size.height <= part.height : size * 2 == part.size();
  cv::Mat plane;
  frame.components[index](part).convertTo(plane, averages ? CV_64F : CV_8U);
  cv::resize(plane, plane, size, 0, 0, by_area ? cv::INTER_AREA : cv::INTER_LINEAR);
  if (turn.flip_x) cv::flip(plane, plane, 1);
  if (turn.flip_y) cv::flip(plane, plane, 0);
  return turn.transpose ? plane.t() : plane;
}

/// Red, green, blue and grey, from the standards' definitions.
cv::Vec4d color_of(const Encoding& encoding, double a, double b, double c) {
  if (encoding.model == ColorModel::gray) return {a, a, a, a};
  if (encoding.model == ColorModel::rgb) return {a, b, c, 0.299 * a + 0.587 * b + 0.114 * c};
  const double luma = encoding.full_range ? a / 255 : (a - 16) / 219;
  const double swing = encoding.full_range ? 255 : 224;
  const double blue = luma + (b - 128) / swing * 2 * (1 - encoding.blue_share);
  const double red = luma + (c - 128) / swing * 2 * (1 - encoding.red_share);
  const double green = (luma - encoding.red_share * red - encoding.blue_share * blue) /
                       (1 - encoding.red_share - encoding.blue_share);
  return cv::Vec4d(red, green, blue, luma) * 255;
}

cv::Mat expected_levels(const Frame& frame, const Picture& picture) {
  std::array<cv::Mat_<double>, 3> planes;
  for (int i = 0; i < 3; ++i) {
    planes[i] = resized_component(frame, i < std::ssize(frame.components) ? i : 0);
  }
  cv::Mat levels(picture.height, picture.width, CV_64FC(picture.channels), cv::Scalar::all(114));
  cv::Mat inside = levels(cv_rect(frame.placement.target));
  for (int y = 0; y < inside.rows; ++y) {
    for (int x = 0; x < inside.cols; ++x) {
      const auto color =
          color_of(frame.encoding, planes[0](y, x), planes[1](y, x), planes[2](y, x));
      for (int i = 0; i < picture.channels; ++i) {
        const int which = picture.channels == 1 ? 3 : picture.blue_first ? 2 - i : i;
        inside.ptr<double>(y, x)[i] = std::round(std::clamp(color[which], 0.0, 255.0));
      }
    }
  }
  return levels;
}

/// Runs one job, and undoes the normalisation.
std::vector<cv::Mat> levels_from(Twin twin, const std::vector<Frame>& frames, PreprocessArgs args) {
  const Picture& picture = args.picture;
  Memory memory(twin);
  std::vector<PreprocessEntry> entries;
  for (const Frame& frame : frames) {
    const PreprocessPlan plan = plan_preprocess(frame.encoding, frame.placement, picture);
    entries.push_back({memory.copy_of(std::vector{plan}), memory.copy_of(plan_taps(plan, picture)),
                       memory.copy_of(frame.bytes), memory.poisoned(picture.bytes()), frame.offset,
                       frame.pitch});
  }
  args.table = memory.table_of(entries);
  memory.run(args, PENSTOCK_TWINS(preprocess));

  std::vector<cv::Mat> pictures;
  for (const PreprocessEntry& entry : entries) {
    cv::Mat levels = decode(memory.read(entry.output, picture.bytes()), picture);
    auto* values = levels.ptr<double>();
    for (std::size_t i = 0; i < levels.total() * picture.channels; ++i) {
      const std::size_t channel = i % picture.channels;
      values[i] = std::round((values[i] - args.bias[channel]) / args.gain[channel]);
    }
    EXPECT_TRUE(cv::checkRange(levels));
    pictures.push_back(levels);
  }
  return pictures;
}

using Preprocess = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Preprocess);

TEST_P(Preprocess, MatchesOpenCvOnAMixedJob) {
  using enum Element;
  constexpr std::array<float, 3> kGain{0.017F, 0.02F, 0.004F};
  constexpr std::array<float, 3> kBias{-2.1F, -1.5F, 0};
  const std::vector<PreprocessArgs> cases{
      {{}, {36, 20, 3, u8, true}},
      {{}, {36, 9, 3, u8, false, true}, {-1, -1, -1}, {255, 255, 255}},
      {{}, {37, 21, 3, u8, false}},
      {{}, {132, 9, 1, u8, true}},
      {{}, {33, 17, 1, u8, false}},
      {{}, {1, 1, 3, u8, true}},
      {{}, {40, 18, 3, f32, true}, kGain, kBias},
      {{}, {24, 11, 3, f32, false}, kGain, kBias},
      {{}, {31, 13, 3, f32, true, true}, kGain, kBias},
      {{}, {28, 12, 1, f32, true}, kGain, kBias},
      {{}, {32, 16, 3, f16, true}, kGain, kBias},
      {{}, {20, 10, 3, f16, false}, kGain, kBias},
      {{}, {19, 10, 1, f16, true}, kGain, kBias},
      // So tall that on a GPU a thread makes several rows, and not all as many.
      {{}, {12, 250, 3, f32, true}, kGain, kBias},
      {{}, {9, 661, 1, u8, true}},
  };
  cv::RNG random(1);
  for (const PreprocessArgs& args : cases) {
    const std::vector<Frame> frames = mixed_frames(random, args.picture);
    const auto actual = levels_from(GetParam(), frames, args);
    const auto on_cpu = levels_from(Twin::cpu, frames, args);
    for (std::size_t i = 0; i < frames.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "case " << &args - cases.data() << ", frame " << i);
      // The CPU twin rounds each averaged plane, and YUV's matrix magnifies that.
      const bool is_yuv = frames[i].encoding.model == ColorModel::yuv420;
      const double allowed = is_yuv && GetParam() == Twin::cpu ? 2 : 1;
      const cv::Mat expected = expected_levels(frames[i], args.picture);
      ASSERT_LE(cv::norm(actual[i], expected, cv::NORM_INF), allowed);
      ASSERT_LE(cv::norm(actual[i], on_cpu[i], cv::NORM_INF), 2);
    }
  }
}

TEST_P(Preprocess, ReachesTheFarEndOfTheLongestSide) {
  cv::RNG random(2);
  const Picture picture{.width = 12, .height = 3};
  std::vector<Frame> frames;
  for (const cv::Size size : {cv::Size(8192, 3), cv::Size(13, 8192)}) {
    for (const bool by_area : {false, true}) {
      const Placement placement{{0, 0, size.width, size.height}, {}, {0, 0, 12, 3}, by_area};
      frames.emplace_back(Frame{Encoding{}, placement}).fill(random, size);
    }
  }
  const auto actual = levels_from(GetParam(), frames, {.picture = picture});
  for (std::size_t i = 0; i < frames.size(); ++i) {
    EXPECT_LE(cv::norm(actual[i], expected_levels(frames[i], picture), cv::NORM_INF), 1) << i;
  }
}

TEST_P(Preprocess, FollowsNoEntryOfAnEmptyJob) {
  EXPECT_NO_THROW(levels_from(GetParam(), {}, {.picture = {8, 8}}));
}

}  // namespace
}  // namespace penstock::kernels
