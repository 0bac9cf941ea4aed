#include "tests/plugins/video_stage_test.hpp"

namespace penstock::test {
namespace {

using List = Setting::List;
using Table = Setting::Table;

/// 5×3 pixels of one colour. `pixel` is in memory order.
Still flat_still(FrameFormat format, const std::vector<std::uint8_t>& pixel) {
  format.width = 5;
  format.height = 3;
  Still still{format};
  const auto add_plane = [&](int plane, std::span<const std::uint8_t> bytes) {
    const std::uint32_t width = plane == 0 ? 5 : 3;
    still.planes.offset[plane] = static_cast<std::uint32_t>(still.bytes.size());
    still.planes.pitch[plane] = width * static_cast<std::uint32_t>(bytes.size());
    for (std::uint32_t i = 0; i < width * (plane == 0 ? 3 : 2); ++i) {
      for (const std::uint8_t byte : bytes) still.bytes.push_back(byte);
    }
  };
  const std::span all(pixel);
  if (format.pixels == PixelFormat::i420) {
    for (int plane = 0; plane < 3; ++plane) add_plane(plane, all.subspan(plane, 1));
  } else if (format.pixels == PixelFormat::nv12) {
    add_plane(0, all.first(1));
    add_plane(1, all.last(2));
  } else {
    add_plane(0, all);
  }
  return still;
}

void expect_mean(const Kept& record, const std::vector<double>& expected, double slack) {
  const std::vector<double> mean = numbers_in(record.data()["mean"]);
  ASSERT_EQ(mean.size(), expected.size());
  for (std::size_t i = 0; i < mean.size(); ++i) {
    EXPECT_NEAR(mean[i], expected[i], slack) << "frame " << record.seq << ", channel " << i;
  }
}

using PictureStages = VideoStageTest;
PENSTOCK_ON_BOTH_DEVICES(PictureStages);

TEST_P(PictureStages, EveryFormatGivesTheSameColour) {
  using enum PixelFormat;
  using enum ColorMatrix;
  // Each is R 200, G 100, B 50. They follow one another in one source.
  const Clip clip{{
      flat_still({.pixels = rgb}, {200, 100, 50}),
      flat_still({.pixels = bgr}, {50, 100, 200}),
      flat_still({.pixels = rgbx}, {200, 100, 50, 9}),
      flat_still({.pixels = bgrx}, {50, 100, 200, 9}),
      flat_still({.pixels = xrgb}, {9, 200, 100, 50}),
      flat_still({.pixels = xbgr}, {9, 50, 100, 200}),
      flat_still({.pixels = nv12, .matrix = bt601}, {123, 91, 175}),
      flat_still({.pixels = i420, .matrix = bt601, .full_range = true}, {124, 86, 182}),
      flat_still({.pixels = i420, .matrix = bt709}, {117, 96, 174}),
      flat_still({.pixels = nv12, .matrix = bt2020}, {122, 94, 174}),
  }};
  const auto as_rgb = run({{"width", 8}, {"height", 6}}, {"image_stats"}, {clip});
  for (const Kept& record : as_rgb[0]) expect_mean(record, {200, 100, 50}, 1);

  const auto normalised = run({{"width", 7},
                               {"height", 9},
                               {"color", "bgr"},
                               {"dtype", "f16"},
                               {"layout", "nhwc"},
                               {"fit", "letterbox"},
                               {"scale", 0.01},
                               {"mean", List{1, 0.5, 0}},
                               {"std", 2}},
                              {"image_stats"}, {clip});
  for (const Kept& record : normalised[0]) expect_mean(record, {-0.25, 0.25, 1}, 0.006);
}

TEST_P(PictureStages, GreyFromYuvIsLumaInFullRange) {
  const Clip clip{{flat_still({}, {16, 40, 200}), flat_still({}, {235, 40, 200}),
                   flat_still({.full_range = true}, {16, 40, 200})}};
  const auto records =
      run({{"width", 4}, {"height", 4}, {"color", "gray"}}, {"image_stats"}, {clip})[0];
  expect_mean(records[0], {0}, 0);
  expect_mean(records[1], {255}, 0);
  expect_mean(records[2], {16}, 0);
}

TEST_P(PictureStages, RegionsAreOfTheUprightFrame) {
  using enum Orientation;
  // Stored as 10 20 30 over 40 50 60; the upright frame's first two pixels, and its width.
  const std::vector<std::tuple<Orientation, double, double, int>> cases{
      {upright, 10, 20, 3},    {rotate_90, 40, 10, 2},       {rotate_180, 60, 50, 3},
      {rotate_270, 30, 60, 2}, {flip_horizontal, 30, 20, 3}, {flip_vertical, 40, 50, 3},
      {transpose, 10, 40, 2},  {transverse, 60, 30, 2}};
  std::vector<Clip> clips;
  for (const auto& [orientation, first, second, width] : cases) {
    Still still = grey_still(3, 2, [](int x, int y) { return 10 + 10 * x + 30 * y; });
    still.format.orientation = orientation;
    for (const double x : {0, 1}) {
      const List region{x / width, 0.0, (x + 1) / width, width / 6.0};
      clips.push_back({{still}, {{"preprocess", Table{{"region", region}}}}});
    }
  }
  const auto records =
      run({{"width", 4}, {"height", 4}, {"color", "gray"}}, {"image_stats"}, clips);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(i);
    const auto& [orientation, first, second, width] = cases[i];
    expect_mean(records[2 * i][0], {first}, 0);
    expect_mean(records[2 * i + 1][0], {second}, 0);
    EXPECT_EQ(records[2 * i][0].data()["width"].integer(), width);
    EXPECT_EQ(records[2 * i][0].data()["height"].integer(), 6 / width);
  }
}

TEST_P(PictureStages, SharpnessAndChangeLeavePaddingOut) {
  const auto board = [](int dark) {
    return grey_still(8, 4, [=](int x, int y) { return dark + (x + y) % 2 * 10; });
  };
  const auto records = run({{"width", 8}, {"height", 8}, {"fit", "letterbox"}}, {"image_stats"},
                           {{{board(0), board(7), board(7)}}})[0];
  for (const auto& [i, change] : {std::pair(0, 0), {1, 7}, {2, 0}}) {
    EXPECT_NEAR(records[i].data()["sharpness"].number(), 40 * 40, 0.01);
    EXPECT_EQ(records[i].data()["change"].number(), change);
  }
}

TEST(VideoStages, RefuseWhatCannotWork) {
  struct Case {
    Table preprocess;
    Table motion;
    std::string message;
  };
  const List corner{0, 0};
  const std::vector<Case> cases{
      {{{"width", 0}}, {}, "preprocess.width: must be from 1 to 8192, not 0"},
      {{{"height", 8193}}, {}, "preprocess.height: must be from 1 to 8192, not 8193"},
      {{{"mean", List{1, 2}}},
       {},
       "preprocess.mean: has 2 numbers, but color = \"rgb\" takes 1 or 3"},
      {{{"color", "gray"}, {"std", List{1, 2, 3}}},
       {},
       "preprocess.std: has 3 numbers, but color = \"gray\" takes 1"},
      {{{"std", 0}}, {}, "preprocess.std: must be above 0"},
      {{{"dtype", "f16"}, {"scale", 1000}},
       {},
       "preprocess.dtype: cannot hold 255000, which scale, mean and std make of a pixel"},
      {{{"scale", 1 / 255.0}},
       {},
       "preprocess.dtype: is u8, which cannot hold the values from 0 to 1 that scale, mean and std "
       "give; set dtype = \"f32\""},
      {{{"mean", 127}},
       {},
       "preprocess.dtype: is u8, which cannot hold the values from -127 to 128 that scale, mean "
       "and std give; set dtype = \"f32\""},
      {{{"region", List{0, 0, 640, 1}}}, {}, "preprocess.region[2]: must be from 0 to 1, not 640"},
      {{{"region", List{0.5, 0, 0.5, 1}}},
       {},
       "preprocess.region: must be [x1, y1, x2, y2] with x1 below x2 and y1 below y2"},
      {{{"dtype", "f32"}},
       {},
       "motion.inputs: motion takes u8 pictures, not 640×360 rgb f32 nchw; set dtype = \"u8\" on "
       "the preprocess stage it reads"},
      {{}, {{"min_area", 500}}, "motion.min_area: must be from 0 to 1, not 500"},
      {{},
       {{"masks", List(1, List{corner, corner})}},
       "motion.masks[0]: must have from 3 to 1024 elements, not 2"},
  };
  const Registry registry = builtin_registry();
  for (const auto& [preprocess, motion, message] : cases) {
    try {
      build_graph(registry, {.kind = Kind::video},
                  {{"preprocess", preprocess}, {"motion", motion}});
      ADD_FAILURE() << "accepted: " << message;
    } catch (const std::invalid_argument& error) {
      EXPECT_EQ(error.what(), message);
    }
  }
}

}  // namespace
}  // namespace penstock::test
