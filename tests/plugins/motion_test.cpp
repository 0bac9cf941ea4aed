#include "kernels/motion/motion.hpp"

#include <random>

#include "tests/plugins/video_stage_test.hpp"

namespace penstock::test {
namespace {

using List = Setting::List;
using Table = Setting::Table;
using Box = std::vector<double>;
using Boxes = std::vector<Box>;

constexpr int kWidth = 160;
constexpr int kHeight = 96;

Boxes boxes_in(const Kept& record) {
  Boxes boxes;
  for (const Value object : record.data()["objects"]) boxes.push_back(numbers_in(object["box"]));
  return boxes;
}

bool inside(const Box& box, int x, int y) {
  return x >= box[0] && y >= box[1] && x < box[2] && y < box[3];
}

/// Levels from 30 to 220, with smooth parts and sharp edges.
double scenery(int x, int y) {
  return 110 + 50 * std::sin(x / 17.0) + 30 * std::cos(y / 11.0) + (x / 23 + y / 19) % 2 * 30;
}

Still plain_with(const Boxes& boxes) {
  return grey_still(kWidth, kHeight, [&](int x, int y) {
    return std::ranges::any_of(boxes, [&](const Box& box) { return inside(box, x, y); }) ? 220 : 70;
  });
}

class Motion : public VideoStageTest {
 protected:
  /// `level` takes seconds, x and y. Sensor noise is added.
  static Clip film(double seconds, const std::function<double(double, int, int)>& level,
                   double rate_hz = 10) {
    std::minstd_rand random;
    Clip clip{.rate_hz = rate_hz};
    for (int n = 0; n < seconds * rate_hz; ++n) {
      clip.stills.push_back(grey_still(kWidth, kHeight, [&](int x, int y) {
        return level(n / rate_hz, x, y) + static_cast<double>(random() % 7) - 3;
      }));
    }
    return clip;
  }

  Table same_size{{"width", kWidth}, {"height", kHeight}, {"color", "gray"}};
};
PENSTOCK_ON_BOTH_DEVICES(Motion);

TEST_P(Motion, RecordsAreInSourcePixelsWhateverPreprocessDid) {
  const Box large{64, 24, 96, 56};
  const Box small{112, 80, 128, 88};
  const std::vector<Table> settings{
      same_size,
      {{"width", 80}, {"height", 96}, {"color", "bgr"}, {"layout", "nhwc"}},
      {{"width", 80}, {"height", 80}, {"fit", "letterbox"}},
      {{"width", 96}, {"height", 96}, {"fit", "crop"}},
      {{"width", 240},
       {"height", 160},
       {"interpolation", "area"},
       {"region", List{0.25, 1 / 6.0, 1, 1}}}};
  for (const Table& preprocess : settings) {
    SCOPED_TRACE(&preprocess - settings.data());
    const auto records =
        run(preprocess, {"motion"}, {{{plain_with({}), plain_with({large, small})}}})[0];
    EXPECT_EQ(boxes_in(records[0]), Boxes{});
    EXPECT_EQ(boxes_in(records[1]), (Boxes{large, small}));
    const Value data = records[1].data();
    EXPECT_EQ(data["width"].integer(), kWidth);
    EXPECT_EQ(data["height"].integer(), kHeight);
    EXPECT_EQ(data.find("objects.0.label").text(), "motion");
    EXPECT_EQ(data.find("objects.0.score").number(), 1);
    EXPECT_FALSE(data["omitted"]);
  }
}

TEST_P(Motion, EachSourceHasItsOwnParameters) {
  const Box left{16, 16, 48, 48};
  const Box right{112, 64, 128, 80};
  const List half{List{0, 0}, List{0.2, 0}, List{0.2, 1}, List{0, 1}};
  const List all{List{0, 0}, List{1, 0}, List{1, 1}, List{0, 1}};
  const std::vector<std::pair<Table, Boxes>> cases{
      {{}, {left, right}},
      {{{"min_area", 0.02}}, {left}},
      {{{"threshold", 150.0}}, {}},
      {{{"masks", List(1, half)}}, {{32, 16, 48, 48}, right}},
      {{{"masks", List{half, all}}}, {}}};
  std::vector<Clip> clips;
  for (const auto& [params, boxes] : cases) {
    clips.push_back({{plain_with({}), plain_with({left, right})}, {{"motion", params}}});
  }
  const auto records =
      run({{"width", 160}, {"height", 160}, {"fit", "letterbox"}}, {"motion"}, clips);
  for (std::size_t i = 0; i < cases.size(); ++i)
    EXPECT_EQ(boxes_in(records[i][1]), cases[i].second) << i;
  EXPECT_NEAR(records[0][1].data()["fraction"].number(), (32 * 32 + 16 * 16) / (160.0 * 96), 1e-6);
}

TEST_P(Motion, SaysHowManyObjectsDidNotFit) {
  const auto dots = [](int level) {
    return grey_still(320, 240, [=](int x, int y) { return x % 16 < 4 && y % 16 < 4 ? level : 0; });
  };
  const auto records = run({{"width", 320}, {"height", 240}}, {"motion", {{"min_area", 0}}},
                           {{{dots(0), dots(200)}}})[0];
  EXPECT_EQ(boxes_in(records[1]).size(), 256);
  EXPECT_EQ(records[1].data()["omitted"].integer(), 20 * 15 - 256);
}

TEST_P(Motion, ExposureIsNotMotionAndHidesNone) {
  const std::vector<std::function<double(double)>> curves{
      [](double level) { return level * 0.45; },
      [](double level) { return level * 1.6; },  // Clips a quarter of the picture.
      [](double level) { return level + 50; },
      [](double level) { return level - 60; },
      [](double level) { return level * 1.4 - 50; },
      [](double level) { return 255 * std::pow(level / 255, 0.5); },
      [](double level) { return 255 * std::pow(level / 255, 1.8); }};
  const Box object{44, 20, 68, 44};
  std::vector<Clip> clips;
  for (const auto& curve : curves) {
    // In at once at 0.5 s, an object at 2 s, out at once at 3 s, and in again slowly.
    clips.push_back(film(5, [&](double time_s, int x, int y) {
      const double level =
          time_s >= 2 && time_s < 2.3 && inside(object, x, y) ? 0 : scenery(x - 30, y);
      const double share = time_s < 3 ? (time_s < 0.5 ? 0 : 1) : (time_s - 3) / 2;
      return std::lerp(level, std::clamp(curve(level), 0.0, 255.0), share);
    }));
  }
  for (const auto& records : run(same_size, {"motion"}, clips)) {
    for (const Kept& record : records) {
      ASSERT_EQ(boxes_in(record), record.seq >= 20 && record.seq < 23 ? Boxes{object} : Boxes{})
          << "curve " << record.source << ", frame " << record.seq;
    }
  }
}

TEST_P(Motion, ADriftingCameraIsNotMotion) {
  const Clip clip = film(6, [](double time_s, int x, int /*y*/) {
    return 70 + 150 * std::clamp(4 - std::abs(x - 50 - 1.5 * time_s), 0.0, 1.0);
  });
  const auto records = run(same_size, {"motion"}, {clip})[0];
  for (const Kept& record : records) ASSERT_EQ(boxes_in(record), Boxes{}) << record.seq;
}

TEST_P(Motion, LeavesNoGhostOrTrailAtAnyFrameRate) {
  // It is there from the first frame, drives off at 40 pixels/s, and parks at 3 s.
  const auto car_at = [](double time_s) {
    const double x = 8 + std::round(40 * std::min(time_s, 3.0));
    return Box{x, 40, x + 24, 56};
  };
  const auto level = [&](double time_s, int x, int y) {
    return inside(car_at(time_s), x, y) ? 220 : 70;
  };
  for (const auto& records :
       run(same_size, {"motion"},
           {film(4.5, level, 5), film(4.5, level, 10), film(4.5, level, 40)})) {
    for (const Kept& record : records) {
      const double time_s = static_cast<double>(record.pts_ns) / 1e9;
      SCOPED_TRACE("source " + record.source + " at " + std::to_string(time_s));
      const Boxes boxes = boxes_in(record);
      if (time_s > 3.6) {
        ASSERT_EQ(boxes, Boxes{});
      } else if (time_s > 1.2 && time_s <= 3) {
        ASSERT_EQ(boxes.size(), 1);
        for (int i = 0; i < 4; ++i) ASSERT_NEAR(boxes[0][i], car_at(time_s)[i], 1);
      }
    }
  }
}

TEST_P(Motion, WhatStaysForHistorySecondsBecomesBackground) {
  // It comes at 0.2 s and goes at 2 s. Its going is motion only if it was background by then.
  const Box parcel{40, 40, 64, 64};
  std::vector<Clip> clips;
  for (const double rate_hz : {5, 30}) {
    for (const double history_s : {1.5, 2.0}) {
      clips.push_back(film(
          2.1,
          [&](double time_s, int x, int y) {
            return time_s >= 0.2 && time_s < 2 && inside(parcel, x, y) ? 220 : 70;
          },
          rate_hz));
      clips.back().overrides = {{"motion", Table{{"history_s", history_s}}}};
    }
  }
  const auto records = run(same_size, {"motion"}, clips);
  for (std::size_t i = 0; i < clips.size(); ++i) {
    EXPECT_EQ(boxes_in(records[i].back()), i % 2 == 0 ? Boxes{parcel} : Boxes{}) << i;
  }
}

TEST_P(Motion, RecordsDoNotDependOnLanesOrBatches) {
  const std::vector clips(3, film(4, [](double time_s, int x, int y) {
                            return (std::hypot(x - 40 * time_s, y - 48) < 15 ? 10 : scenery(x, y)) *
                                   (1 + std::sin(3 * time_s) / 3);
                          }));
  const auto expected = run(same_size, {"motion"}, clips, {.lanes = 1, .max_batch = 1});
  EXPECT_EQ(boxes_in(expected[0][20]).size(), 1);
  EXPECT_TRUE(run(same_size, {"motion"}, clips, {.lanes = 8, .max_batch = 1}) == expected);
  EXPECT_TRUE(run(same_size, {"motion"}, clips, {.lanes = 2, .max_batch = 32}) == expected);
}

TEST(MotionGate, OpensOnlyIfThereIsAnObject) {
  const Registry registry = builtin_registry();
  const StageGraph graph =
      build_graph(registry, {.kind = Kind::video}, {{"preprocess"}, {"motion"}});
  for (const int count : {0, 1, 300}) {
    const kernels::MotionResult result{.found = count};
    EXPECT_EQ(graph.node(1).on_device->found(reinterpret_cast<const std::byte*>(&result)),
              count > 0);
  }
}

}  // namespace
}  // namespace penstock::test
