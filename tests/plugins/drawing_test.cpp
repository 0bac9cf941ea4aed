#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>
#include <opencv2/core.hpp>
#include <vector>

#include "pipeline/api/object.hpp"
#include "plugins/drawing/overlay.hpp"
#include "plugins/drawing/picture.hpp"
#include "tests/plugins/make_plugin.hpp"

namespace penstock {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// Its planes repeat one pixel each, have padded rows, and do not start the memory.
class FlatFrame final : public Frame {
 public:
  FlatFrame(const FrameFormat& given, const std::vector<Bytes>& pixels) {
    format = given;
    for (std::size_t plane = 0; plane < pixels.size(); ++plane) {
      const std::uint32_t width = plane == 0 ? format.width : (format.width + 1) / 2;
      const std::uint32_t height = plane == 0 ? format.height : (format.height + 1) / 2;
      item.planes.offset.at(plane) = static_cast<std::uint32_t>(memory.size());
      item.planes.pitch.at(plane) = static_cast<std::uint32_t>(width * pixels[plane].size() + 5);
      for (std::uint32_t row = 0; row < height; ++row) {
        for (std::uint32_t column = 0; column < width; ++column) {
          memory.insert(memory.end(), pixels[plane].begin(), pixels[plane].end());
        }
        memory.insert(memory.end(), 5, 255);
      }
    }
    item.data = reinterpret_cast<const std::byte*>(memory.data());
  }

  cv::Mat picture() const { return upright_picture(*this, upright_size(format)); }

  Bytes memory = Bytes(16, 255);

 private:
  void recycle() noexcept override {}
};

double distance(const cv::Mat& picture, const cv::Scalar& color) {
  return cv::norm(picture, cv::Mat(picture.size(), CV_8UC3, color), cv::NORM_INF);
}

TEST(Drawing, ReadsEveryPackedFormat) {
  using enum PixelFormat;
  for (const auto& [pixels, pixel] :
       std::vector<std::pair<PixelFormat, Bytes>>{{rgb, {10, 20, 30}},
                                                  {bgr, {30, 20, 10}},
                                                  {rgbx, {10, 20, 30, 99}},
                                                  {bgrx, {30, 20, 10, 99}},
                                                  {xrgb, {99, 10, 20, 30}},
                                                  {xbgr, {99, 30, 20, 10}}}) {
    EXPECT_EQ(distance(FlatFrame({7, 5, pixels}, {pixel}).picture(), {10, 20, 30}), 0);
  }
  EXPECT_EQ(distance(FlatFrame({7, 5, gray}, {{77}}).picture(), {77, 77, 77}), 0);
}

TEST(Drawing, FollowsTheMatrixAndTheRange) {
  struct Case {
    ColorMatrix matrix;
    bool full_range;
    std::uint8_t y, u, v;
  };
  // Each is (200, 100, 50), by that standard's own equations.
  for (const auto [matrix, full_range, y, u, v] :
       {Case{ColorMatrix::bt601, false, 123, 91, 175}, Case{ColorMatrix::bt601, true, 124, 86, 182},
        Case{ColorMatrix::bt709, false, 117, 96, 174}, Case{ColorMatrix::bt709, true, 118, 92, 180},
        Case{ColorMatrix::bt2020, false, 122, 94, 174}}) {
    const FlatFrame planar({7, 5, PixelFormat::i420, matrix, full_range}, {{y}, {u}, {v}});
    const FlatFrame paired({7, 5, PixelFormat::nv12, matrix, full_range}, {{y}, {u, v}});
    EXPECT_LE(distance(planar.picture(), {200, 100, 50}), 1);
    EXPECT_LE(distance(paired.picture(), {200, 100, 50}), 1);
    EXPECT_LE(distance(upright_picture(paired, {2, 1}), {200, 100, 50}), 1);
  }
}

TEST(Drawing, TurnsThePictureUpright) {
  using enum Orientation;
  // Where the first stored pixel of a frame of 3 by 2 ends up.
  for (const auto& [orientation, place] :
       std::vector<std::pair<Orientation, cv::Point>>{{upright, {0, 0}},
                                                      {rotate_90, {1, 0}},
                                                      {rotate_180, {2, 1}},
                                                      {rotate_270, {0, 2}},
                                                      {flip_horizontal, {2, 0}},
                                                      {flip_vertical, {0, 1}},
                                                      {transpose, {0, 0}},
                                                      {transverse, {1, 2}}}) {
    FlatFrame frame(
        {.width = 3, .height = 2, .pixels = PixelFormat::gray, .orientation = orientation}, {{0}});
    frame.memory.at(frame.item.planes.offset[0]) = 200;
    const cv::Mat picture = frame.picture();
    ASSERT_EQ(picture.size(), upright_size(frame.format));
    EXPECT_EQ(picture.at<cv::Vec3b>(place)[0], 200) << static_cast<int>(orientation);
  }
}

TEST(Drawing, ReadsAFrameInGpuMemoryThroughItsSlot) {
  struct Distant final : Slot {
    void read(const std::byte* /*from*/, std::span<std::byte> to) const override {
      std::ranges::fill(to, std::byte{90});
    }
    void recycle() noexcept override {}
  } slot;
  FlatFrame frame({.width = 4, .height = 4, .pixels = PixelFormat::gray}, {{0}});
  frame.item.slot = Ref<Slot>(&slot);
  frame.item.bytes = static_cast<std::uint32_t>(frame.memory.size());
  frame.item.on_device = true;
  EXPECT_EQ(frame.picture().at<cv::Vec3b>(3, 3), cv::Vec3b(90, 90, 90));
}

void add_objects(DataWriter& data, std::string_view stage, std::array<double, 4> box) {
  data.open_table(stage);
  data.add("width", 1280);
  data.add("height", 720);
  data.open_list("objects");
  data.open_table();
  data.open_list("box");
  for (const double edge : box) data.push(edge);
  data.close();
  data.add("label", "Fußgänger");
  data.add("score", 0.914F);
  if (stage == "follow") data.add("track", 7);
  data.close_all();
}

SourceInfo counting_source() {
  const Figures figures{.lines = {{"entry", {0.0, 0.9}, {1.0, 0.9}}},
                        .zones = {{"yard", {{0.7, 0.1}, {0.9, 0.1}, {0.9, 0.6}}}}};
  return {.stages = CurrentStages({{"motion", "motion"},
                                   {"detect", "detect"},
                                   {.name = "follow", .type = "own_tracker", .repeats = "detect"},
                                   {.name = "count", .type = "count", .outline = {figures}}})};
}

cv::Mat annotated(const DataWriter& records) {
  std::vector<StageResult> results;
  for (const Value data : records) results.push_back({data.key(), data});
  cv::Mat picture(360, 640, CV_8UC3, cv::Scalar());
  annotate(picture, counting_source(), results);
  return picture;
}

TEST(Drawing, DrawsLinesZonesAndEachObjectOnce) {
  DataWriter records;
  add_objects(records, "motion", {40, 100, 200, 500});
  add_objects(records, "detect", {300, 100, 400, 500});
  add_objects(records, "follow", {500, 100, 700, 500});
  const cv::Mat picture = annotated(records);
  const auto is_drawn = [&](int x, int y) { return picture.at<cv::Vec3b>(y, x) != cv::Vec3b(); };
  EXPECT_TRUE(is_drawn(20, 200) && is_drawn(100, 200));
  EXPECT_FALSE(is_drawn(150, 200) || is_drawn(200, 200));
  EXPECT_TRUE(is_drawn(250, 200) && is_drawn(350, 200) && is_drawn(300, 250));
  EXPECT_FALSE(is_drawn(300, 200));
  EXPECT_TRUE(is_drawn(320, 324));
  EXPECT_TRUE(is_drawn(576, 120));
}

TEST(Drawing, LeavesOutOnlyTheObjectsThatAShownTrackerRepeats) {
  const auto shows_first = [](const char* first, const char* second) {
    DataWriter records;
    add_objects(records, first, {40, 100, 200, 500});
    add_objects(records, second, {500, 100, 700, 500});
    return annotated(records).at<cv::Vec3b>(200, 20) != cv::Vec3b();
  };
  EXPECT_TRUE(shows_first("motion", "follow"));
  EXPECT_TRUE(shows_first("detect", "motion"));
  EXPECT_FALSE(shows_first("detect", "follow"));
}

cv::Mat with_part(const char* key, const std::vector<std::vector<double>>& points) {
  DataWriter records;
  records.open_table("detect");
  records.add("width", 1280);
  records.add("height", 720);
  records.open_list("objects");
  open_object({.box = {100, 100, 700, 600}, .label = "a"}, records);
  records.open_list(key);
  for (const std::vector<double>& point : points) {
    records.open_list();
    for (const double number : point) records.push(number);
    records.close();
  }
  records.close_all();
  return annotated(records);
}

TEST(Drawing, DrawsAPolygonWithItsSlopesAlsoPastTheEdge) {
  const cv::Mat picture = with_part("polygon", {{-200, 100}, {600, 500}, {200, 500}});
  EXPECT_NE(picture.at<cv::Vec3b>(200, 200), cv::Vec3b());
  EXPECT_EQ(picture.at<cv::Vec3b>(150, 250), cv::Vec3b());
}

TEST(Drawing, DrawsTheKeypointsThatWereSeenAndJoinsAPersons) {
  std::vector<std::vector<double>> points(17, {400, 500, 0.1});
  points[5] = {200, 300, 0.9};
  points[6] = {600, 300, 0.9};
  const cv::Mat person = with_part("keypoints", points);
  EXPECT_NE(person.at<cv::Vec3b>(150, 200), cv::Vec3b());
  EXPECT_EQ(person.at<cv::Vec3b>(250, 200), cv::Vec3b());
  points.pop_back();
  const cv::Mat other = with_part("keypoints", points);
  EXPECT_NE(other.at<cv::Vec3b>(150, 100), cv::Vec3b());
  EXPECT_EQ(other.at<cv::Vec3b>(150, 200), cv::Vec3b());
}

TEST(Drawing, KeepsWildBoxesOnThePicture) {
  DataWriter wild;
  add_objects(wild, "detect", {-1e30, std::nan(""), 1e30, std::numeric_limits<double>::infinity()});
  DataWriter whole;
  add_objects(whole, "detect", {0, 0, 1280, 720});
  EXPECT_EQ(cv::norm(annotated(wild), annotated(whole)), 0);
}

TEST(Drawing, MakesAJpegNoWiderThanAsked) {
  FlatFrame frame({1280, 720, PixelFormat::nv12}, {{90}, {120, 130}});
  Snapshot snapshot{.frame = Ref<Frame>(&frame)};
  add_objects(snapshot.records, "follow", {500, 100, 700, 500});
  const auto size_for = [&](std::uint32_t max_width) {
    const std::string file =
        builtin_types().encode_jpeg(snapshot, counting_source(), max_width, true);
    const std::size_t header = file.find("\xff\xc0");
    const auto number = [&](std::size_t at) {
      return static_cast<std::uint8_t>(file.at(header + at)) * 256 +
             static_cast<std::uint8_t>(file.at(header + at + 1));
    };
    return cv::Size(number(7), number(5));
  };
  EXPECT_EQ(size_for(4000), cv::Size(1280, 720));
  EXPECT_EQ(size_for(321), cv::Size(321, 181));
  EXPECT_EQ(size_for(1), cv::Size(1, 1));
}

}  // namespace
}  // namespace penstock
