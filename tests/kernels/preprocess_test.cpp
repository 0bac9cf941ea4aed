#include "kernels/preprocess/preprocess.hpp"

#include <cmath>
#include <opencv2/imgproc.hpp>

#include "kernels/preprocess/crop.hpp"
#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

constexpr std::array<Component, 3> kNv12{{{}, {1, 0, 2}, {1, 1, 2}}};
constexpr std::array<Component, 3> kI420{{{}, {1, 0, 1}, {2, 0, 1}}};
constexpr std::array<PixelEncoding, 7> kEncodings{{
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
  PixelEncoding encoding;
  Placement placement;
  std::vector<cv::Mat> components;
  std::vector<std::byte> bytes;
  std::array<std::uint32_t, 3> offset{};
  std::array<std::uint32_t, 3> pitch{};

  bool is_chroma(int index) const { return index > 0 && encoding.model == ColorModel::yuv420; }

  void fill(cv::RNG& random, cv::Size size, int darkest = 0, int brightest = 255) {
    cv::Mat plane;
    for (int i = 0; i < (encoding.model == ColorModel::gray ? 1 : 3); ++i) {
      const Component& component = encoding.components[i];
      if (i == 0 || component.plane != encoding.components[i - 1].plane) {
        const int by = is_chroma(i) ? 2 : 1;
        plane =
            noise(random, divide_up(size.width, by), divide_up(size.height, by), component.step);
        plane = cv::min(cv::max(plane, darkest), brightest);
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

cv::Mat cropped_component(const Frame& frame, int index) {
  cv::Rect part = cv_rect(frame.placement.crop);
  if (frame.is_chroma(index)) {
    part = {cv::Point(part.x / 2, part.y / 2),
            cv::Point((part.br().x + 1) / 2, (part.br().y + 1) / 2)};
  }
  return frame.components[index](part);
}

/// Of the target, before it is turned upright.
cv::Size stored_size(const Placement& placement) {
  const Rect& target = placement.target;
  return placement.turn.transpose ? cv::Size(target.height, target.width)
                                  : cv::Size(target.width, target.height);
}

bool is_averaged(const Frame& frame, int index) {
  const cv::Size from = cropped_component(frame, index).size();
  const cv::Size to = stored_size(frame.placement);
  return frame.placement.by_area ? to.width <= from.width && to.height <= from.height
                                 : to * 2 == from;
}

cv::Mat upright(cv::Mat plane, const Turn& turn) {
  if (turn.flip_x) cv::flip(plane, plane, 1);
  if (turn.flip_y) cv::flip(plane, plane, 0);
  return turn.transpose ? plane.t() : plane;
}

cv::Mat resized_component(const Frame& frame, int index) {
  // Averages are taken unrounded; linear taps keep the fixed point that OpenCV uses on bytes.
  cv::Mat plane;
  cropped_component(frame, index).convertTo(plane, is_averaged(frame, index) ? CV_64F : CV_8U);
  cv::resize(plane, plane, stored_size(frame.placement), 0, 0,
             frame.placement.by_area ? cv::INTER_AREA : cv::INTER_LINEAR);
  return upright(plane, frame.placement.turn);
}

/// How much of sample `at` lies under pixel `index`, when `from` samples shrink to `to`.
int area_weight(int at, int index, int from, int to) {
  const int overlap = std::min((at + 1) * to, (index + 1) * from) - std::max(at * to, index * from);
  return static_cast<int>(std::lrint(1.0 * Tap::kAreaOne / to * overlap));
}

/// The arithmetic of an average, a pixel at a time: in floats, and down the upright columns first.
cv::Mat plain_average(const cv::Mat& stored, const Placement& placement) {
  const Turn& turn = placement.turn;
  const cv::Mat_<std::uint8_t> from = turn.transpose ? cv::Mat(stored.t()) : stored;
  cv::Mat_<std::uint8_t> to(placement.target.height, placement.target.width);
  const auto scale = static_cast<float>(1.0 * to.cols * to.rows / stored.cols / stored.rows /
                                        Tap::kAreaOne / Tap::kAreaOne);
  for (int y = 0; y < to.rows; ++y) {
    for (int x = 0; x < to.cols; ++x) {
      float mean = 0;
      for (int i = x * from.cols / to.cols; i * to.cols < (x + 1) * from.cols; ++i) {
        float sum = 0;
        for (int j = y * from.rows / to.rows; j * to.rows < (y + 1) * from.rows; ++j) {
          sum += static_cast<float>(from(j, i) * area_weight(j, y, from.rows, to.rows));
        }
        // Volatile, so that no compiler fuses the product with the sum.
        const volatile float part =
            sum * (static_cast<float>(area_weight(i, x, from.cols, to.cols)) * scale);
        mean += part;
      }
      to(y, x) = static_cast<std::uint8_t>(std::floor(mean + 0.5F));
    }
  }
  return upright(turn.transpose ? cv::Mat(to.t()) : to, turn);
}

/// What a twin must give to the bit. The plan's mix is taken in doubles, where nothing is rounded.
cv::Mat exact_levels(const Frame& frame, const Picture& picture) {
  std::vector<cv::Mat> planes(3);
  for (int i = 0; i < 3; ++i) {
    const int index = i < std::ssize(frame.components) ? i : 0;
    const cv::Mat plane = is_averaged(frame, index)
                              ? plain_average(cropped_component(frame, index), frame.placement)
                              : resized_component(frame, index);
    plane.convertTo(planes[i], CV_64F);
  }
  const PreprocessPlan plan = plan_preprocess(frame.encoding, frame.placement, picture);
  std::vector<cv::Mat> channels;
  for (int i = 0; i < picture.channels; ++i) {
    const auto [a, b, c, offset] = plan.mix[i];
    const cv::Mat mixed = a * planes[0] + b * planes[1] + c * planes[2] + offset;
    channels.emplace_back(picture.height, picture.width, CV_8U, 114);
    mixed.convertTo(channels.back()(cv_rect(frame.placement.target)), CV_8U);
  }
  cv::Mat levels;
  cv::merge(channels, levels);
  levels.convertTo(levels, CV_64F);
  return levels;
}

/// Red, green, blue and grey, from the standards' definitions.
cv::Vec4d color_of(const PixelEncoding& encoding, double a, double b, double c) {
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
      {{}, {20, 10, 3, f16, false, false, true}, kGain, kBias},
      {{}, {19, 10, 1, f16, false, false, true}, kGain, kBias},
      {{}, {21, 9, 3, f32, false, true, true}, kGain, kBias},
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
      // Each averaged plane is rounded, and YUV's matrix magnifies that in colours.
      const bool is_magnified = frames[i].is_chroma(1) && args.picture.channels == 3 &&
                                (is_averaged(frames[i], 0) || is_averaged(frames[i], 1));
      const double allowed = is_magnified ? 2 : 1;
      const cv::Mat expected = expected_levels(frames[i], args.picture);
      ASSERT_LE(cv::norm(actual[i], expected, cv::NORM_INF), allowed);
      ASSERT_EQ(cv::norm(actual[i], exact_levels(frames[i], args.picture), cv::NORM_INF), 0);
      ASSERT_EQ(cv::norm(actual[i], on_cpu[i], cv::NORM_INF), 0);
    }
  }
}

TEST_P(Preprocess, AveragesRoundTiesAsThePlainReferenceDoes) {
  // With two levels only, many means are ties, which the order of the operations decides.
  cv::RNG random(3);
  const Picture picture{.width = 50, .height = 70, .channels = 3};
  std::vector<Frame> frames;
  for (const int halves : {2, 3, 4, 5, 6, 8, 12, 20}) {
    for (int i = 0; i < 7 * 2; ++i) {
      Frame& frame = frames.emplace_back(Frame{kEncodings[i % 7]});
      frame.placement = {{}, {i % 3 == 0, i % 5 < 2, i >= 7}, {0, 0, 50, 70}, true};
      const cv::Size size = stored_size(frame.placement) * halves / 2;
      frame.placement.crop = {0, 0, size.width, size.height};
      frame.fill(random, size, 127, 128);
    }
  }
  const auto actual = levels_from(GetParam(), frames, {.picture = picture});
  for (std::size_t i = 0; i < frames.size(); ++i) {
    EXPECT_EQ(cv::norm(actual[i], exact_levels(frames[i], picture), cv::NORM_INF), 0) << i;
  }
}

TEST_P(Preprocess, NormalisesBytesWithOneRounding) {
  cv::RNG random(4);
  const Picture picture{.width = 64, .height = 64};
  Frame frame{PixelEncoding{}, {{0, 0, 64, 64}, {}, {0, 0, 64, 64}}};
  frame.fill(random, {64, 64});
  const PreprocessPlan plan = plan_preprocess(frame.encoding, frame.placement, picture);
  Memory memory(GetParam());
  const PreprocessEntry entry{memory.copy_of(std::vector{plan}),
                              memory.copy_of(plan_taps(plan, picture)),
                              memory.copy_of(frame.bytes),
                              memory.poisoned(picture.bytes()),
                              frame.offset,
                              frame.pitch};
  // Every tenth level is near a tie, and both ends are clamped.
  constexpr float kGain = 1.3F;
  constexpr float kBias = -60.1F;
  memory.run(PreprocessArgs{memory.table_of(std::vector{entry}), picture, {kGain}, {kBias}},
             PENSTOCK_TWINS(preprocess));
  const std::vector<std::byte> actual = memory.read(entry.output, picture.bytes());
  for (int i = 0; i < std::ssize(actual); ++i) {
    const float level = frame.components[0].data[i];
    const float expected = std::rint(std::clamp(std::fma(level, kGain, kBias), 0.0F, 255.0F));
    ASSERT_EQ(static_cast<float>(actual[i]), expected) << level;
  }
}

TEST(PreprocessMix, IsExactInFloatsAndKeepsGreysGrey) {
  const Placement placement{{0, 0, 2, 2}, {}, {0, 0, 2, 2}};
  for (PixelEncoding encoding : kEncodings) {
    for (const bool full_range : {false, true}) {
      encoding.full_range = full_range;
      const bool is_yuv = encoding.model == ColorModel::yuv420;
      const auto colors = plan_preprocess(encoding, placement, {.channels = 3}).mix;
      const auto grey = plan_preprocess(encoding, placement, {.channels = 1}).mix[0];
      for (const auto& [a, b, c, offset] : {colors[0], colors[1], colors[2], grey}) {
        for (const float factor : {a, b, c}) EXPECT_EQ(std::fmod(factor * 8192, 1), 0);
        EXPECT_EQ(std::fmod(std::abs(offset) * 16384, 2), 1);
        // With 14 bits after the point, a float has 10 before it.
        for (const float sign : {-1.0F, 1.0F}) {
          const auto part = [&](float value) { return std::max(sign * value, 0.0F); };
          EXPECT_LT(255 * (part(a) + part(b) + part(c)) + part(offset), 1024);
        }
        for (int level = 0; level < 256; ++level) {
          const double other = is_yuv ? 128 : level;
          const double mixed = double{a} * level + b * other + c * other + offset;
          const double expected = color_of(encoding, level, other, other)[3];
          ASSERT_EQ(cv::saturate_cast<std::uint8_t>(mixed),
                    cv::saturate_cast<std::uint8_t>(expected))
              << level;
        }
      }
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
      frames.emplace_back(Frame{PixelEncoding{}, placement}).fill(random, size);
    }
  }
  const auto actual = levels_from(GetParam(), frames, {.picture = picture});
  for (std::size_t i = 0; i < frames.size(); ++i) {
    EXPECT_LE(cv::norm(actual[i], expected_levels(frames[i], picture), cv::NORM_INF), 1) << i;
    EXPECT_EQ(cv::norm(actual[i], exact_levels(frames[i], picture), cv::NORM_INF), 0) << i;
  }
}

TEST_P(Preprocess, FollowsNoEntryOfAnEmptyJob) {
  EXPECT_NO_THROW(levels_from(GetParam(), {}, {.picture = {8, 8}}));
}

TEST_P(Preprocess, ACropEqualsAPictureWhoseTapsTheHostMade) {
  cv::RNG random(11);
  const Picture picture{.width = 37, .height = 50, .channels = 3};
  Memory memory(GetParam());
  std::vector<PreprocessEntry> planned;
  std::vector<CropEntry> crops;
  for (const Frame& frame : mixed_frames(random, picture)) {
    const PreprocessPlan plan = plan_preprocess(frame.encoding, frame.placement, picture);
    PreprocessEntry entry{.frame = memory.copy_of(frame.bytes),
                          .output = memory.poisoned(picture.bytes()),
                          .offset = frame.offset,
                          .pitch = frame.pitch};
    crops.push_back({plan, entry});
    entry.plan = memory.copy_of(std::vector{plan});
    entry.taps = memory.copy_of(plan_taps(plan, picture));
    entry.output = memory.poisoned(picture.bytes());
    planned.push_back(entry);
  }
  const Table<CropEntry> table = memory.table_of(crops);
  memory.run(PreprocessArgs{memory.table_of(planned), picture}, PENSTOCK_TWINS(preprocess));
  memory.run(CropArgs{table,
                      {.picture = picture},
                      memory.poisoned(table.max_items * crop_scratch_bytes(picture))},
             PENSTOCK_TWINS(crop));
  for (std::size_t i = 0; i < crops.size(); ++i) {
    EXPECT_TRUE(memory.read(crops[i].picture.output, picture.bytes()) ==
                memory.read(planned[i].output, picture.bytes()))
        << i;
  }
}

}  // namespace
}  // namespace penstock::kernels
