#include "kernels/motion/motion.hpp"

#include <algorithm>
#include <map>
#include <opencv2/imgproc.hpp>

#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Box = std::array<int, 5>;  // x1, y1, x2, y2, area

struct Found {
  int count = 0;
  int area = 0;
  std::vector<Box> boxes;  ///< Sorted.

  bool operator==(const Found&) const = default;
};

struct Clip {
  Rect content;
  std::vector<cv::Mat> frames;
  std::vector<Polygon> masks;
  int min_area = 1;
  std::size_t restart_at = 0;
};

Found found_in(const MotionResult& result) {
  Found found{result.found, result.area};
  for (int i = 0; i < std::min(result.found, kMaxMotionBoxes); ++i) {
    const auto [x1, y1, x2, y2, area] = result.boxes[i];
    found.boxes.push_back({x1, y1, x2, y2, area});
  }
  std::ranges::sort(found.boxes);
  return found;
}

struct Outcome {
  std::vector<Found> frames;
  std::vector<std::byte> state;
};

/// Runs clips of equal length at 5 frames/s, with `run` frames of each in every job.
std::vector<Outcome> analyse(Twin twin, const Picture& picture, const std::vector<Clip>& clips,
                             std::size_t run) {
  Memory memory(twin);
  std::vector<std::vector<MotionEntry>> by_clip;
  for (const Clip& clip : clips) {
    const MotionWatch watch = plan_watch(picture, clip.content, clip.masks);
    MotionEntry entry{.state = memory.poisoned(motion_state_bytes(picture)),
                      .watched = memory.copy_of(watch.pixels),
                      .probes = memory.copy_of(watch.probes),
                      .now_ms = UINT32_MAX - 700,
                      .history_ms = 900,
                      .following = kWholeStep / 2,
                      .threshold = 10,
                      .min_area = clip.min_area};
    auto& entries = by_clip.emplace_back();
    for (std::size_t i = 0; i < clip.frames.size(); ++i, entry.now_ms += 200) {
      entry.picture = memory.copy_of(encode(clip.frames[i], picture));
      entry.scratch = memory.poisoned(motion_scratch_bytes(picture));
      entry.result = memory.poisoned<MotionResult>();
      entry.run =
          static_cast<std::uint32_t>(i % run == 0 ? std::min(run, clip.frames.size() - i) : 0);
      entry.learning = i % 2 == 0 ? kWholeStep / 5 : 0;
      entry.reset = i == 0 || i == clip.restart_at;
      entries.push_back(entry);
    }
  }
  for (std::size_t first = 0; first < clips.front().frames.size(); first += run) {
    std::vector<MotionEntry> job;
    for (const auto& entries : by_clip) {
      std::copy_n(&entries[first], entries[first].run, std::back_inserter(job));
    }
    memory.run(MotionArgs{memory.table_of(job), picture}, PENSTOCK_TWINS(motion));
  }
  std::vector<Outcome> outcomes;
  for (const auto& entries : by_clip) {
    Outcome& outcome = outcomes.emplace_back();
    for (const MotionEntry& entry : entries) {
      outcome.frames.push_back(found_in(memory.read(entry.result)[0]));
    }
    outcome.state = memory.read(entries.front().state, motion_state_bytes(picture));
  }
  return outcomes;
}

/// What the documented clean-up leaves of a mask, by OpenCV's dilation and components.
Found expected_in(const cv::Mat_<std::uint8_t>& mask, int min_area) {
  cv::Mat_<std::uint8_t> counts(divide_up(mask.rows, 4), divide_up(mask.cols, 4), std::uint8_t{0});
  std::vector<cv::Point> points;
  cv::findNonZero(mask, points);
  for (const cv::Point point : points) ++counts(point.y / 4, point.x / 4);
  cv::Mat near;
  cv::Mat_<int> labels;
  cv::dilate(counts >= 6, near, cv::Mat());
  cv::connectedComponents(near, labels, 4, CV_32S, cv::CCL_WU);  // Numbered in reading order.
  std::map<int, std::vector<cv::Point>> blobs;
  for (const cv::Point point : points) {
    if (counts(point.y / 4, point.x / 4) >= 6)
      blobs[labels(point.y / 4, point.x / 4)].push_back(point);
  }
  Found found;
  for (const auto& [label, blob] : blobs) {
    const cv::Rect box = cv::boundingRect(blob);
    const auto area = static_cast<int>(blob.size());
    if (area < min_area) continue;
    found.boxes.push_back({box.x, box.y, box.br().x, box.br().y, area});
    ++found.count;
    found.area += area;
  }
  std::ranges::stable_sort(found.boxes, std::greater(), [](const Box& box) { return box[4]; });
  found.boxes.resize(std::min(found.count, kMaxMotionBoxes));
  std::ranges::sort(found.boxes);
  return found;
}

/// Shapes that are hard for union-find, each on less than half of the picture.
std::vector<cv::Mat> hard_masks(cv::RNG& random, cv::Size size) {
  std::vector<cv::Mat> masks(6);
  for (cv::Mat& mask : masks) mask = cv::Mat::zeros(size, CV_8U);
  const auto fill = [&](int which, cv::Rect rect) {
    cv::rectangle(masks[which], rect, 255, cv::FILLED);
  };
  for (int y = 0; y < size.height; y += 4) {
    for (int x = 0; x < size.width; x += 4) {
      // Near the density at which widened cells start to span the picture.
      if (random.uniform(0, 100) < 9) fill(0, {x, y, 4, 4});
      // More than fit, with many of equal area.
      if (x % 16 == 0 && y % 16 == 0) fill(1, {x, y, 4, random.uniform(2, 5)});
    }
  }
  for (int x = 0; x < size.width; x += 20) {  // One long snake.
    fill(2, {x, 0, 4, size.height});
    fill(2, {x, x % 40 == 0 ? 0 : size.height - 4, 20, 4});
  }
  for (int i = 0; i < size.area() / 1500; ++i) {
    fill(3, {random.uniform(-8, size.width), random.uniform(-8, size.height), random.uniform(1, 30),
             random.uniform(1, 30)});
  }
  fill(4, {0, size.height * 2 / 3, size.width, size.height});
  return masks;
}

using Motion = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Motion);

TEST_P(Motion, FindsTheComponentsThatOpenCvDoes) {
  cv::RNG random(4);
  int most_found = 0;
  for (const Picture& picture : {Picture{1028, 236}, Picture{259, 67, 3, Element::u8, false},
                                 Picture{127, 42, 3}, Picture{1, 1}}) {
    const cv::Size size(picture.width, picture.height);
    const cv::Mat background(size, CV_8UC(picture.channels), cv::Scalar::all(60));
    std::vector<cv::Mat> masks = hard_masks(random, size);
    if (size.area() == 1) masks.resize(1);
    std::vector<Clip> clips;
    for (const cv::Mat& mask : masks) {
      const cv::Mat frame = background.clone().setTo(cv::Scalar::all(230), mask);
      clips.push_back({{0, 0, size.width, size.height}, {background, frame}});
    }
    clips.front().min_area = 32;
    const auto outcomes = analyse(GetParam(), picture, clips, 2);
    for (std::size_t i = 0; i < clips.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "width " << picture.width << ", mask " << i);
      const Found expected = expected_in(masks[i], clips[i].min_area);
      EXPECT_EQ(outcomes[i].frames[0].count, 0);
      EXPECT_EQ(outcomes[i].frames[1].boxes, expected.boxes);
      EXPECT_EQ(outcomes[i].frames[1].count, expected.count);
      EXPECT_EQ(outcomes[i].frames[1].area, expected.area);
      most_found = std::max(most_found, expected.count);
    }
  }
  EXPECT_GT(most_found, 2 * kMaxMotionBoxes);
}

/// A textured scene under swinging exposure, with one object that crosses it and one that parks.
Clip busy_clip(cv::RNG& random, const Picture& picture) {
  cv::Mat scene;
  cv::resize(noise(random, 9, 7, picture.channels), scene, {picture.width, picture.height});
  Clip clip{{0, 0, picture.width, picture.height}};
  for (int i = 0; i < 10; ++i) {
    cv::Mat frame = scene.clone();
    cv::circle(frame, {12 * i, 30}, 13, cv::Scalar::all(250), cv::FILLED);
    if (i > 0) cv::rectangle(frame, {90, 50, 25, 18}, cv::Scalar::all(5), cv::FILLED);
    frame.convertTo(frame, CV_8U, random.uniform(0.6, 1.3));
    clip.frames.emplace_back(frame +
                             noise(random, picture.width, picture.height, picture.channels) / 40);
  }
  return clip;
}

TEST_P(Motion, GivesTheSameBitsWhateverTheTwinAndBatching) {
  cv::RNG random(5);
  for (const Picture& picture :
       {Picture{180, 100}, Picture{131, 73, 3, Element::u8, false, true}}) {
    std::vector<Clip> clips{busy_clip(random, picture), busy_clip(random, picture)};
    clips[1].content = {3, 5, picture.width - 9, picture.height - 6};
    clips[1].masks = {{{20, 0}, {50, 10}, {30, 60}}};
    clips[1].restart_at = 5;
    const auto expected = analyse(Twin::cpu, picture, clips, 1);
    for (const std::size_t run : {3, 10}) {
      const auto actual = analyse(GetParam(), picture, clips, run);
      for (std::size_t i = 0; i < clips.size(); ++i) {
        SCOPED_TRACE(testing::Message() << picture.width << ", run " << run << ", clip " << i);
        EXPECT_GT(expected[i].frames[2].count, 0);
        EXPECT_TRUE(actual[i].frames == expected[i].frames);
        EXPECT_TRUE(actual[i].state == expected[i].state);
      }
    }
  }
}

TEST_P(Motion, FollowsNoEntryOfAnEmptyJob) {
  Memory memory(GetParam());
  const MotionArgs args{memory.table_of<MotionEntry>({}), {64, 48}};
  EXPECT_NO_THROW(memory.run(args, PENSTOCK_TWINS(motion)));
}

}  // namespace
}  // namespace penstock::kernels
