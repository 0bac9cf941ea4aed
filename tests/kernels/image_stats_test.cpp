#include "kernels/image_stats/image_stats.hpp"

#include <opencv2/imgproc.hpp>

#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

ImageSums expected_sums(const cv::Mat& now, const cv::Mat& before, const Picture& picture) {
  cv::Mat grey = now.clone();
  if (picture.channels == 3) {
    cv::transform(
        now, grey,
        picture.blue_first ? cv::Matx13d(0.114, 0.587, 0.299) : cv::Matx13d(0.299, 0.587, 0.114));
  }
  cv::Mat laplacian;
  cv::Laplacian(grey, laplacian, CV_64F);
  const cv::Scalar sums = cv::sum(now);
  return {{sums[0], sums[1], sums[2]},
          cv::sum(laplacian)[0],
          laplacian.dot(laplacian),
          cv::norm(now, before, cv::NORM_L1)};
}

void expect_near(const ImageStatsResult& parts, const ImageSums& expected, int pixels) {
  ImageSums sums;
  for (const ImageSums& part : parts) sums.add(part);
  const double slack = 1e-4 * pixels;
  for (int i = 0; i < 3; ++i) EXPECT_NEAR(sums.channels[i], expected.channels[i], slack);
  EXPECT_NEAR(sums.laplacian, expected.laplacian, slack);
  EXPECT_NEAR(sums.laplacian_squared, expected.laplacian_squared,
              1e-5 * expected.laplacian_squared);
  EXPECT_NEAR(sums.change, expected.change, slack);
}

using ImageStats = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(ImageStats);

TEST_P(ImageStats, MatchesOpenCvWithinAndAcrossJobs) {
  using enum Element;
  // For each job, how many items each source has in it.
  const std::vector<std::array<std::uint32_t, 2>> jobs{{0, 0}, {3, 1}, {0, 2}, {1, 1}};
  cv::RNG random(3);
  for (const Picture& picture :
       {Picture{37, 41, 1, u8}, Picture{531, 7, 3, u8, false, true}, Picture{21, 35, 3, f16},
        Picture{19, 9, 3, f32, false}, Picture{5, 4, 1, f32}}) {
    SCOPED_TRACE(picture.width);
    Memory memory(GetParam());
    const std::array<Rect, 2> contents{
        {{0, 0, picture.width, picture.height}, {1, 2, picture.width - 4, picture.height - 3}}};
    const std::array states{memory.poisoned(picture.bytes()), memory.poisoned(picture.bytes())};
    std::array<cv::Mat, 2> previous;
    for (const auto& runs : jobs) {
      std::vector<ImageStatsEntry> entries;
      std::vector<ImageSums> expected;
      for (int source = 0; source < 2; ++source) {
        for (std::uint32_t i = 0; i < runs[source]; ++i) {
          const cv::Mat levels = noise(random, picture.width, picture.height, picture.channels);
          cv::Mat values;
          levels.convertTo(values, CV_64F, picture.element == u8 ? 1 : 0.0173,
                           picture.element == u8 ? 0 : -2);
          const std::vector<std::byte> bytes = encode(values, picture);
          const cv::Mat now = decode(bytes, picture)(cv_rect(contents[source]));
          const bool reset = previous[source].empty();
          entries.push_back({memory.copy_of(bytes), states[source],
                             memory.poisoned<ImageStatsResult>(), contents[source],
                             i == 0 ? runs[source] : 0, reset});
          expected.push_back(expected_sums(now, reset ? now : previous[source], picture));
          previous[source] = now;
        }
      }
      memory.run(ImageStatsArgs{memory.table_of(entries), picture}, PENSTOCK_TWINS(image_stats));
      for (std::size_t i = 0; i < entries.size(); ++i) {
        expect_near(memory.read(entries[i].result)[0], expected[i],
                    cv_rect(entries[i].content).area());
      }
    }
  }
}

}  // namespace
}  // namespace penstock::kernels
