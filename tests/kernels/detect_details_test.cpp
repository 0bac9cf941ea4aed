#include <cmath>
#include <numbers>
#include <random>

#include "kernels/detect/details.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Floats = std::vector<float>;

/// A result, and the details behind it.
struct Found {
  const DetectResult& result() const {
    return *reinterpret_cast<const DetectResult*>(bytes.data());
  }

  std::vector<std::byte> bytes;
};

/// The second of two items, so that a kernel which mixes them up is seen.
Found detect(Twin twin, const Head& head, const Floats& row, float iou = 0.45F) {
  const DetectSource source{
      .scale_x = 2, .scale_y = 2, .shown = {0, 0, 1280, 1280}, .min_score = 0.25F, .iou = iou};
  const std::size_t bytes = sizeof(DetectResult) + Details(head).bytes();
  Memory memory(twin);
  std::vector<DetectEntry> entries;
  for (const Floats& each : {Floats(row.size()), row}) {
    entries.push_back({memory.copy_of(each), memory.poisoned<Detection>(head.candidates),
                       reinterpret_cast<DetectResult*>(memory.poisoned(bytes)), source});
  }
  memory.run(DetectArgs{memory.table_of(entries), head}, PENSTOCK_TWINS(detect));
  return {memory.read(reinterpret_cast<const std::byte*>(entries.back().result), bytes)};
}

/// Rows of a box, a score and `more`.
Head head_of(int candidates, int more) {
  return {.candidates = candidates,
          .width = 640,
          .height = 640,
          .box = {0, 5 + more, 1, 4},
          .scores = {4, 5 + more, 1, 1},
          .classes = 1};
}

bool is_inside(const TurnedBox& box, float x, float y) {
  const float along = (x - box.x) * std::cos(box.angle) + (y - box.y) * std::sin(box.angle);
  const float across = (y - box.y) * std::cos(box.angle) - (x - box.x) * std::sin(box.angle);
  return std::abs(along) < box.width / 2 && std::abs(across) < box.height / 2;
}

TEST(TurnedBoxes, ShareAsMuchAsACountOfPointsSays) {
  std::minstd_rand random(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::uniform_real_distribution<float> any(0, 1);
  const auto seeded = [&] {
    return TurnedBox{80 + 40 * any(random), 80 + 40 * any(random), 10 + 90 * any(random),
                     10 + 90 * any(random), 7 * any(random) - 3};
  };
  for (int trial = 0; trial < 40; ++trial) {
    const TurnedBox a = seeded();
    const TurnedBox b = trial == 0 ? a : seeded();
    float points = 0;
    for (int row = 0; row < 400; ++row) {
      for (int column = 0; column < 400; ++column) {
        const float x = static_cast<float>(column) / 2;
        const float y = static_cast<float>(row) / 2;
        if (is_inside(a, x, y) && is_inside(b, x, y)) ++points;
      }
    }
    EXPECT_NEAR(shared_area(a, b), points / 4, 20) << trial;
  }
}

using DetectDetails = TwinTest;

TEST_P(DetectDetails, TurnedBoxesSuppressByTheirOwnAreas) {
  constexpr float kEighth = std::numbers::pi_v<float> / 4;
  Head head = head_of(4, 1);
  head.centred = true;
  head.angle = {5, 6, 1, 1};
  const Found found =
      detect(GetParam(), head,
             {
                 300, 300, 200, 20,  0.9F, kEighth,      //
                 300, 300, 20,  200, 0.8F, 3 * kEighth,  // The same, written another way.
                 316, 284, 200, 20,  0.7F, kEighth,      // Beside it.
                 300, 300, 200, 20,  0.6F, -kEighth,     // Across it, within the same upright box.
             });
  const DetectResult& result = found.result();
  ASSERT_EQ(result.count, 3);
  EXPECT_EQ(result.objects[1].candidate, 2);
  EXPECT_EQ(result.objects[2].candidate, 3);
  EXPECT_NEAR(result.objects[0].box.x2, 755.6, 0.01);
  const Keypoint corner = Details(head).points(result, 0)[0];
  EXPECT_NEAR(corner.x, 727.3, 0.01);
  EXPECT_NEAR(corner.y, 755.6, 0.01);
}

TEST_P(DetectDetails, KeypointsAreThoseOfTheirOwnObject) {
  constexpr int kObjects = 40;
  Head head = head_of(kObjects, 9);
  head.keypoints = {5, 14, 1, 9};
  Floats row;
  for (int index = 0; index < kObjects; ++index) {
    const auto x = static_cast<float>(10 * index);
    row.insert(row.end(),
               {x, 0, x + 9, 9, 0.3F + x / 1000, x + 1, 2, 0.5F, -5, 700, 0.25F, NAN, 3, 1});
  }
  const Found found = detect(GetParam(), head, row);
  ASSERT_EQ(found.result().count, kObjects);
  for (int object = 0; object < kObjects; ++object) {
    const auto* numbers =
        reinterpret_cast<const float*>(Details(head).points(found.result(), object));
    const auto x = static_cast<float>(20 * (kObjects - 1 - object));
    EXPECT_EQ(Floats(numbers, numbers + 9), (Floats{x + 2, 4, 0.5F, 0, 1280, 0.25F, 0, 6, 0}));
  }
}

TEST_P(DetectDetails, EveryObjectHasAMaskHoweverManyCoverThePicture) {
  constexpr int kSide = 80;
  for (const auto& [objects, step] : {std::pair(3, 1), {17, 2}, {kMaxDetections, 5}}) {
    Head head = head_of(objects, 2);
    head.mask_weights = {5, 7, 1, 2};
    head.prototypes = {7 * objects, kSide, kSide};
    Floats row;
    // An object's mask is left of a column of its own.
    const auto edge_of = [](int candidate) { return 20 + candidate % 50; };
    for (int index = 0; index < objects; ++index) {
      row.insert(row.end(), {8, 0, 640, 640, 0.9F, static_cast<float>(edge_of(index)), -1});
    }
    row.insert(row.end(), std::size_t{kSide} * kSide, 1);
    for (int cell = 0; cell < kSide * kSide; ++cell)
      row.push_back(static_cast<float>(cell % kSide));

    const Found found = detect(GetParam(), head, row, 1);
    const DetectResult& result = found.result();
    ASSERT_EQ(result.count, objects);
    for (int object = 0; object < objects; ++object) {
      const MaskPlace& place = Details::places(result)[object];
      ASSERT_EQ(std::tuple(place.left, place.top, place.step), std::tuple(1, 0, step));
      const std::uint8_t* bits = Details::bits(result, place);
      for (int bit = 0; bit < place.rows * place.columns; ++bit) {
        const int x = bit % place.columns;
        ASSERT_EQ((bits[bit / place.columns * place.row_bytes() + x / 8] >> x % 8 & 1) != 0,
                  1 + x * step + step / 2 < edge_of(result.objects[object].candidate));
      }
    }
  }
}

TEST_P(DetectDetails, ABoxOnAGridIsPlacedByItsCell) {
  Head head = head_of(8 * 4 + 4 * 2 + 2, 0);
  head.width = 64;
  head.height = 32;
  head.is_on_grid = true;
  Floats row(std::size_t{5} * head.candidates);
  // The last cell of each size.
  for (const std::ptrdiff_t candidate : {31, 39, 41}) {
    std::ranges::copy(Floats{0.5F, 0.25F, 0, std::log(0.5F),
                             1 / std::sqrt(1.0F * static_cast<float>(candidate - 30))},
                      row.begin() + 5 * candidate);
  }
  const Found found = detect(GetParam(), head, row);
  Floats edges;
  for (int object = 0; object < found.result().count; ++object) {
    const Box& box = found.result().objects[object].box;
    edges.insert(edges.end(), {box.x1, box.y1, box.x2, box.y2});
  }
  EXPECT_EQ(edges, (Floats{112, 48, 128, 56, 96, 32, 128, 48, 64, 0, 128, 32}));
}

PENSTOCK_TEST_BOTH_TWINS(DetectDetails);

}  // namespace
}  // namespace penstock::kernels
