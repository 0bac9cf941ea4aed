#include <algorithm>
#include <cmath>
#include <functional>
#include <opencv2/imgproc.hpp>

#include "kernels/motion/motion.hpp"
#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Levels = cv::Mat;  // Of floats.
using Boxes = std::vector<cv::Rect>;

struct Camera {
  cv::Size size;
  int rate_hz;
  double noise;  ///< Its standard deviation.
  int seed;
  int bars = 0;  ///< Black rows above the picture, and as many below.
  std::vector<Polygon> masks;
};

std::ostream& operator<<(std::ostream& out, const Camera& camera) {
  return out << camera.size << " at " << camera.rate_hz << " frames/s, seed " << camera.seed;
}

std::vector<Camera> cameras() {
  return {{{320, 180}, 10, 1, 1},
          {{160, 96}, 30, 3, 2},
          {{480, 270}, 4, 2, 3},
          {{203, 151}, 15, 4, 4},
          {{200, 112}, 5, 2, 5, 42}};
}

/// Ground and plants, by day and by a lamp at the camera, in which plants are bright.
struct Scene {
  explicit Scene(const Camera& camera) {
    cv::RNG random(camera.seed);
    const cv::Size size = camera.size;
    const auto patches = [&](int across, int down) {
      Levels coarse(down, across, CV_32F);
      Levels fine;
      random.fill(coarse, cv::RNG::UNIFORM, 0, 1);
      cv::resize(coarse, fine, size, 0, 0, cv::INTER_CUBIC);
      return fine;
    };
    day = 45 + 80 * patches(7, 5);
    day += 50 * patches(size.width / 3, size.height / 3);
    const Levels plants = patches(9, 6);
    night = day.clone();
    night.forEach<float>([&](float& level, const int* at) {
      const double plant = std::clamp(20 * (plants.at<float>(at) - 0.6), 0.0, 1.0);
      const double out =
          std::hypot(1.0 * at[0] / size.height - 0.5, 1.0 * at[1] / size.width - 0.5);
      level = static_cast<float>((0.9 * level + 25 + 70 * plant) * (1 - 1.1 * out * out));
    });
  }

  Levels day;
  Levels night;
};

/// The share of a change that has come about, if it takes `frames` from frame `first` on.
double share_at(int frame, int first, int frames) {
  return std::clamp((frame - first + 1.0) / frames, 0.0, 1.0);
}

Levels blend(const Levels& from, const Levels& to, double share) {
  return from * (1 - share) + to * share;
}

enum class Paint : std::uint8_t { stripes, white, black };

/// Gives the part of `box` that is in view.
cv::Rect draw(Levels& levels, const cv::Rect& box, Paint paint = Paint::stripes) {
  const cv::Rect seen = box & cv::Rect({}, levels.size());
  for (int x = seen.x; x < seen.br().x; ++x) {
    const bool is_white =
        paint == Paint::stripes ? (x - box.x) / 8 % 2 == 0 : paint == Paint::white;
    levels(cv::Rect(x, seen.y, 1, seen.height)) = is_white ? 250 : 0;
  }
  return seen;
}

/// It is half in view at frame 0, and crosses half of the picture in a second.
cv::Rect passer_at(const Camera& camera, int frame) {
  const auto [width, height] = camera.size;
  return {frame * width / 2 / camera.rate_hz - width / 16, height / 2, width / 8, height / 5};
}

struct Outcome {
  std::vector<Boxes> boxes;  ///< By frame, sorted.
  std::vector<std::byte> state;

  bool operator==(const Outcome&) const = default;
};

using Film = std::function<Levels(int frame)>;

/// With the stage's defaults, and `run` frames in every job.
Outcome analyse(Twin twin, const Camera& camera, int frames, const Film& film, int run = 4) {
  const auto [width, height] = camera.size;
  const Picture picture{width, height + 2 * camera.bars};
  const auto step_for = [&](double time_constant_s) {
    return static_cast<int>(-std::expm1(-1 / time_constant_s / camera.rate_hz) * kWholeStep);
  };
  Memory memory(twin);
  const MotionWatch watch = plan_watch(picture, {0, camera.bars, width, height}, camera.masks);
  MotionEntry entry{.state = memory.poisoned(motion_state_bytes(picture)),
                    .watched = memory.copy_of(watch.pixels),
                    .probes = memory.copy_of(watch.probes),
                    .history_ms = 5000,
                    .learning = step_for(5),
                    .following = step_for(0.25),
                    .threshold = 15,
                    .min_area = width * height / 500};
  cv::RNG random(camera.seed);
  Outcome outcome;
  for (int first = 0; first < frames; first += run) {
    std::vector<MotionEntry> job;
    for (int frame = first; frame < std::min(frames, first + run); ++frame) {
      Levels grain(camera.size, CV_32F);
      random.fill(grain, cv::RNG::NORMAL, 0, camera.noise);
      cv::Mat padded;
      cv::copyMakeBorder(film(frame) + grain, padded, camera.bars, camera.bars, 0, 0,
                         cv::BORDER_CONSTANT);
      entry.picture = memory.copy_of(encode(padded, picture));
      entry.scratch = memory.poisoned(motion_scratch_bytes(picture));
      entry.result = memory.poisoned<MotionResult>();
      entry.now_ms = UINT32_MAX - 700 + frame * 1000 / camera.rate_hz;
      entry.reset = frame == 0;
      job.push_back(entry);
    }
    job.front().run = static_cast<std::uint32_t>(job.size());
    memory.run(MotionArgs{memory.table_of(job), picture}, PENSTOCK_TWINS(motion));
    for (const MotionEntry& each : job) {
      const MotionResult result = memory.read(each.result)[0];
      Boxes& boxes = outcome.boxes.emplace_back();
      for (int i = 0; i < std::min(result.found, kMaxMotionBoxes); ++i) {
        const auto [x1, y1, x2, y2, area] = result.boxes[i];
        boxes.emplace_back(x1, y1 - camera.bars, x2 - x1, y2 - y1);
      }
      std::ranges::sort(boxes, {}, [](const cv::Rect& box) {
        return std::array{box.x, box.y, box.width, box.height};
      });
    }
  }
  outcome.state = memory.read(entry.state, motion_state_bytes(picture));
  return outcome;
}

/// Whether one of `boxes` has an IoU of a half with `wanted`.
bool has_box(const Boxes& boxes, const cv::Rect& wanted) {
  return std::ranges::any_of(boxes, [&](const cv::Rect& box) {
    return 3 * (box & wanted).area() >= box.area() + wanted.area();
  });
}

/// `change` begins at frame 2, and is over at frame `settled`, when something comes into view.
void expect_only_the_passer(Twin twin, const Camera& camera, int settled, const Film& change) {
  const int frames = settled + camera.rate_hz * 3 / 2;
  Boxes passer(frames);
  const Outcome outcome = analyse(twin, camera, frames, [&](int frame) {
    Levels levels = change(frame);
    if (frame >= settled) passer[frame] = draw(levels, passer_at(camera, frame - settled));
    return levels;
  });
  for (int frame = 0; frame < frames; ++frame) {
    const Boxes& boxes = outcome.boxes[frame];
    ASSERT_EQ(boxes.size(), frame < settled ? 0 : 1) << camera << ", frame " << frame;
    ASSERT_TRUE(frame < settled || has_box(boxes, passer[frame])) << camera << ", frame " << frame;
  }
}

using MotionSwitch = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(MotionSwitch);

TEST_P(MotionSwitch, IsNoObjectAndHidesNoneThatFollows) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    for (const int frames : {1, 2, 4}) {
      for (const bool is_dusk : {true, false}) {
        SCOPED_TRACE(testing::Message() << (is_dusk ? "dusk" : "dawn") << " in " << frames);
        expect_only_the_passer(GetParam(), camera, 2 + frames, [&](int frame) {
          const double share = share_at(frame, 2, frames);
          return blend(scene.day, scene.night, is_dusk ? share : 1 - share);
        });
      }
    }
  }
}

TEST_P(MotionSwitch, MayGoThroughABlackFrameAndOvershoot) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    expect_only_the_passer(GetParam(), camera, 6, [&](int frame) -> Levels {
      if (frame < 2) return scene.day.clone();
      return scene.night * std::array{0.0, 1.3, 1.1, 1.0}[std::min(frame - 2, 3)];
    });
  }
}

TEST_P(MotionSwitch, MayBeUndoneAtOnce) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    expect_only_the_passer(GetParam(), camera, 5, [&](int frame) {
      return (frame == 2 || frame == 3 ? scene.night : scene.day).clone();
    });
  }
}

TEST_P(MotionSwitch, IsJudgedByWhatIsWatched) {
  Camera camera{{320, 180}, 10, 2, 6};
  camera.masks = {{{0, 0}, {320, 0}, {320, 82}, {0, 82}}};
  const Scene scene(camera);
  cv::RNG random(6);
  expect_only_the_passer(GetParam(), camera, 3, [&](int frame) {
    Levels levels = blend(scene.day, scene.night, share_at(frame, 2, 1));
    random.fill(levels.rowRange(0, 82), cv::RNG::UNIFORM, 0, 256);
    return levels;
  });
}

TEST_P(MotionSwitch, IsNotALargeObjectThatAppearsOrRushesIn) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    const cv::Size size(camera.size.width / 2, camera.size.height * 4 / 5);
    for (const Paint paint : {Paint::stripes, Paint::white, Paint::black}) {
      for (const int frames : {1, 3}) {
        // It comes right after a switch, when less would count as the rest of that.
        Boxes lorry(4 + frames);
        const Outcome outcome = analyse(GetParam(), camera, 4 + frames, [&](int frame) {
          Levels levels = (frame < 2 ? scene.night : scene.day).clone();
          const auto x = static_cast<int>(size.width * (share_at(frame, 3, frames) - 1));
          lorry[frame] = draw(levels, {{x + std::max(0, 4 * (frame - 2)), 8}, size}, paint);
          return levels;
        });
        for (int frame = 3; frame < 4 + frames; ++frame) {
          EXPECT_TRUE(has_box(outcome.boxes[frame], lorry[frame])) << camera << ", frame " << frame;
        }
      }
    }
  }
}

TEST_P(MotionSwitch, IsNotACrowdAllOverThePicture) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    const int across = camera.size.width / 6;
    const int down = camera.size.height / 3;
    for (const double gain : {1.0, 0.7}) {
      std::vector<Boxes> people(5);
      const Outcome outcome = analyse(GetParam(), camera, 5, [&](int frame) -> Levels {
        Levels levels = scene.day.clone();
        if (frame < 2) return levels;
        for (int i = 0; i < 18; ++i) {
          const cv::Rect box(i % 6 * across + 3 * frame - 6, i / 6 * down, across * 2 / 5,
                             down / 2);
          people[frame].push_back(draw(levels, box, static_cast<Paint>(i % 3)));
        }
        return levels * gain;
      });
      for (int frame = 2; frame < 5; ++frame) {
        const auto seen = std::ranges::count_if(people[frame], [&](const cv::Rect& person) {
          return has_box(outcome.boxes[frame], person);
        });
        // A change of exposure widens what counts as background, which may cost someone a box.
        EXPECT_GE(seen, gain == 1 ? 18 : 16) << camera << ", gain " << gain << ", frame " << frame;
      }
    }
  }
}

TEST_P(MotionSwitch, IsNotAChangeOfExposureWhileSomethingMoves) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    for (const double gain : {0.5, 1.6}) {
      for (const int frames : {1, 4}) {
        Boxes passer(8);
        const Outcome outcome = analyse(GetParam(), camera, 8, [&](int frame) -> Levels {
          Levels levels = scene.day.clone();
          if (frame > 0) passer[frame] = draw(levels, passer_at(camera, frame));
          return levels * std::lerp(1.0, gain, share_at(frame, 3, frames));
        });
        for (int frame = 1; frame < 8; ++frame) {
          EXPECT_TRUE(has_box(outcome.boxes[frame], passer[frame]))
              << camera << ", gain " << gain << ", frame " << frame;
        }
      }
    }
  }
}

TEST_P(MotionSwitch, IsNotALampOnPartOfThePicture) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    const cv::Rect lit(0, 0, camera.size.width / 3, camera.size.height);
    const Outcome outcome = analyse(GetParam(), camera, 3, [&](int frame) {
      Levels levels = scene.day.clone();
      if (frame == 2) levels(lit) *= 1.5;
      return levels;
    });
    EXPECT_TRUE(has_box(outcome.boxes[2], lit)) << camera;
  }
}

TEST_P(MotionSwitch, IsNotAPan) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    for (const double pixels : {2, 3, 8}) {
      const Outcome outcome = analyse(GetParam(), camera, 5, [&](int frame) {
        Levels levels;
        cv::warpAffine(scene.day, levels, cv::Matx23d(1, 0, pixels * frame, 0, 1, 0), camera.size,
                       cv::INTER_LINEAR, cv::BORDER_REFLECT);
        return levels;
      });
      for (int frame = 2; frame < 5; ++frame) {
        EXPECT_FALSE(outcome.boxes[frame].empty()) << camera << ", by " << pixels;
      }
    }
  }
}

TEST_P(MotionSwitch, GivesTheSameBitsWhateverTheTwinAndBatching) {
  for (const Camera& camera : cameras()) {
    const Scene scene(camera);
    const Film film = [&](int frame) {
      Levels levels = blend(scene.day, scene.night, share_at(frame, 2, 8) - share_at(frame, 14, 1));
      if (frame > 5) draw(levels, passer_at(camera, frame - 6));
      return levels;
    };
    const Outcome expected = analyse(Twin::cpu, camera, 18, film, 1);
    for (const int run : {1, 5, 18}) {
      EXPECT_TRUE(analyse(GetParam(), camera, 18, film, run) == expected) << camera << ", " << run;
    }
  }
}

}  // namespace
}  // namespace penstock::kernels
