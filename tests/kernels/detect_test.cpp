#include "kernels/detect/detect.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Floats = std::vector<float>;

constexpr DetectSource kPlain{.shown = {0, 0, 640, 640}, .min_score = 0.25F, .iou = 0.45F};

/// A job of one item for each of `rows`. Every second source wants the labels in `wanted` only.
std::vector<DetectResult> detect(Twin twin, const Head& head, const std::vector<Floats>& rows,
                                 const DetectSource& source = kPlain,
                                 const std::vector<std::uint8_t>& wanted = {}) {
  Memory memory(twin);
  std::vector<DetectEntry> entries;
  for (const Floats& row : rows) {
    entries.push_back({memory.copy_of(row), memory.poisoned<Detection>(head.candidates),
                       memory.poisoned<DetectResult>(), source});
    if (wanted.empty() || entries.size() % 2 != 0) continue;
    entries.back().source.wanted = memory.copy_of(wanted);
    entries.back().source.flags = static_cast<int>(wanted.size());
  }
  memory.run(DetectArgs{memory.table_of(entries), head}, PENSTOCK_TWINS(detect));
  std::vector<DetectResult> results;
  results.reserve(entries.size());
  for (const DetectEntry& entry : entries) results.push_back(memory.read(entry.result).front());
  return results;
}

/// Rows of corners, score and class.
Head list_of(std::size_t numbers) {
  return {.candidates = static_cast<int>(numbers / 6),
          .box = {0, 6, 1, 4},
          .scores = {4, 6, 1, 1},
          .classes = 1,
          .label = {5, 6, 1, 1}};
}

DetectResult detect_list(Twin twin, const Floats& list, const DetectSource& source = kPlain) {
  return detect(twin, list_of(list.size()), {list}, source).front();
}

Floats as_list(const DetectResult& result) {
  Floats list;
  for (int index = 0; index < result.count; ++index) {
    const auto& [box, score, label, candidate] = result.objects.at(index);
    list.insert(list.end(), {box.x1, box.y1, box.x2, box.y2, score, static_cast<float>(label)});
  }
  return list;
}

using Detect = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Detect);

TEST_P(Detect, KeepsTheBetterOfAClassAndWhatOnlyALoserCovers) {
  const Floats list{
      40, 0, 140, 100, 0.7F, 0,  // Overlaps the next only, which loses.
      20, 0, 120, 100, 0.8F, 0,  //
      0,  0, 100, 100, 0.9F, 0,  //
      0,  0, 100, 100, 0.6F, 1,  //
      0,  0, 100, 100, 0.2F, 2,
  };
  EXPECT_EQ(as_list(detect_list(GetParam(), list)),
            (Floats{0, 0, 100, 100, 0.9F, 0, 40, 0, 140, 100, 0.7F, 0, 0, 0, 100, 100, 0.6F, 1}));
}

TEST_P(Detect, BreaksTiesByClassThenPlaceAndKeepsEqualsOnlyIfAsked) {
  const Floats list{9, 0,    10, 1, 0.5F, 1, 5, 5,    6, 6, 0.5F, 0, 7, 0,    8,
                    1, 0.5F, 0,  5, 5,    6, 6, 0.5F, 0, 2, 0,    3, 1, 0.5F, 0};
  EXPECT_EQ(as_list(detect_list(GetParam(), list)),
            (Floats{2, 0, 3, 1, 0.5F, 0, 7, 0, 8,  1, 0.5F, 0,
                    5, 5, 6, 6, 0.5F, 0, 9, 0, 10, 1, 0.5F, 1}));
  DetectSource all = kPlain;
  all.iou = 1;
  EXPECT_EQ(detect_list(GetParam(), list, all).count, 5);
}

TEST_P(Detect, WhatIsNotFiniteIsNoObjectAndSuppressesNone) {
  const Floats good{0, 0, 50, 50, 0.5F, 0};
  Floats list = good;
  for (int column = 0; column < 6; ++column) {
    for (const float value : {NAN, INFINITY, -INFINITY}) {
      Floats bad{0, 0, 50, 50, 0.9F, 0};
      bad[column] = value;
      list.insert(list.end(), bad.begin(), bad.end());
    }
  }
  EXPECT_EQ(as_list(detect_list(GetParam(), list)), good);
  // As an item has on which the model failed.
  const DetectResult none = detect_list(GetParam(), Floats(600, NAN));
  EXPECT_EQ(none.count + none.omitted, 0);
}

TEST_P(Detect, CountsTheCandidatesThatFindNoRoom) {
  for (const int boxes : {kMaxDetections, kMaxDetections + 1, 1500}) {
    Floats list;
    for (int copy = 0; copy < 2; ++copy) {
      for (int box = 0; box < boxes; ++box) {
        const int line = box / 600;
        const auto x = static_cast<float>(box % 600);
        const auto y = static_cast<float>(line);
        list.insert(list.end(), {x, y, x + 1, y + 1, 0.3F + static_cast<float>(box) / 4096, 0});
      }
    }
    const DetectResult result = detect_list(GetParam(), list);
    ASSERT_EQ(result.count, kMaxDetections);
    EXPECT_EQ(result.omitted, 2 * (boxes - kMaxDetections));
    for (int place = 0; place < result.count; ++place) {
      ASSERT_EQ(result.objects[place].box.x1, (boxes - 1 - place) % 600) << place;
    }
  }
}

TEST_P(Detect, AJobWithNoItemsTouchesNothing) {
  EXPECT_TRUE(detect(GetParam(), list_of(60), {}).empty());
}

struct Layout {
  const char* name;
  Head head;
};

/// As `plan_decoding` gives them.
const std::vector<Layout> kLayouts{
    {"yolov8",
     {.candidates = 8400,
      .box = {0, 1, 8400, 4},
      .centred = true,
      .scores = {4 * 8400, 1, 8400, 80},
      .classes = 80}},
    {"yolov5",
     {.candidates = 1001,
      .box = {0, 12, 1, 4},
      .centred = true,
      .scores = {5, 12, 1, 7},
      .classes = 7,
      .objectness = {4, 12, 1, 1}}},
    {"boxes", list_of(std::size_t{300} * 6)},
    {"ssd",
     {.candidates = 513,
      .box = {513 * 3, 4, 1, 4},
      .unit_x = 640,
      .unit_y = 480,
      .scores = {0, 3, 1, 3},
      .first_class = 1,
      .classes = 2}},
    {"detr, softmax",
     {.candidates = 100,
      .box = {100 * 9, 4, 1, 4},
      .centred = true,
      .unit_x = 640,
      .unit_y = 480,
      .scores = {0, 9, 1, 9},
      .classes = 8,
      .activation = Activation::softmax}},
    {"detr, sigmoid",
     {.candidates = 31,
      .box = {31 * 5, 4, 1, 4},
      .centred = true,
      .unit_x = 640,
      .unit_y = 480,
      .scores = {0, 5, 1, 5},
      .classes = 5,
      .activation = Activation::sigmoid}},
};

/// A model's outputs, and by class and score, the objects in them.
struct Planted {
  Floats row;
  std::vector<Detection> objects;
};

/// Twelve objects in a grid, each with weaker candidates about it, which tie as f16 makes them.
Planted plant(const Head& head, unsigned seed) {
  std::minstd_rand random(seed);
  Planted planted{Floats(std::size_t{6 + 80} * head.candidates)};
  const auto set = [&](const Columns& columns, int candidate, int column, float value) {
    planted.row[columns.first + candidate * columns.candidate_step + column * columns.step] = value;
  };
  std::vector<int> order(head.candidates);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  for (int rank = 0; rank < head.candidates; ++rank) {
    const int candidate = order[rank];
    const int object = rank % 12;
    const int line = object / 4;
    const int label = object % std::max(head.classes, 2);
    const bool is_best = rank < 12;
    const float score = is_best ? 0.95F - 0.01F * static_cast<float>(object)
                                : static_cast<float>(1 + random() % 40) / 64;
    const auto x = static_cast<float>(object % 4 * 150 + (is_best ? 0 : random() % 8));
    const auto y = static_cast<float>(line * 150);
    if (is_best) planted.objects.push_back({{x, y, x + 100, y + 80}, score, label});

    const Floats box =
        head.centred ? Floats{x + 50, y + 40, 100, 80} : Floats{x, y, x + 100, y + 80};
    for (int edge = 0; edge < 4; ++edge) {
      set(head.box, candidate, edge, box[edge] / (edge % 2 == 0 ? head.unit_x : head.unit_y));
    }
    const bool are_logits = head.activation != Activation::none;
    for (int column = 0; column < head.scores.count; ++column) {
      set(head.scores, candidate, column, random() % 9 == 0 ? NAN : are_logits ? -40.0F : 0.0F);
    }
    if (head.activation == Activation::softmax) set(head.scores, candidate, head.classes, 0);
    if (head.objectness.count > 0) set(head.objectness, candidate, 0, 0.5F);
    if (head.label.count > 0) set(head.label, candidate, 0, static_cast<float>(label));
    set(head.scores, candidate, head.label.count > 0 ? 0 : head.first_class + label,
        are_logits                  ? std::log(score / (1 - score))
        : head.objectness.count > 0 ? 2 * score
                                    : score);
  }
  return planted;
}

TEST_P(Detect, FindsWhatWasPlantedInEveryLayout) {
  DetectSource source = kPlain;
  source.scale_x = 2;
  source.offset_y = -10;
  source.shown = {0, 0, 1050, 470};
  for (const auto& [name, head] : kLayouts) {
    SCOPED_TRACE(name);
    std::vector<Planted> items{plant(head, 1), plant(head, 2), plant(head, 3)};
    std::erase_if(items[1].objects, [](const Detection& each) { return each.label != 1; });
    const auto results =
        detect(GetParam(), head, {items[0].row, items[1].row, items[2].row}, source, {0, 1});
    for (std::size_t item = 0; item < items.size(); ++item) {
      Floats expected;
      for (const auto& [box, score, label, candidate] : items[item].objects) {
        expected.insert(expected.end(),
                        {2 * box.x1, std::max(box.y1 - 10, 0.0F), std::min(2 * box.x2, 1050.0F),
                         box.y2 - 10, score, static_cast<float>(label)});
      }
      const Floats got = as_list(results[item]);
      ASSERT_EQ(got.size(), expected.size()) << item;
      for (std::size_t at = 0; at < got.size(); ++at)
        ASSERT_NEAR(got[at], expected[at], 1e-5) << at;
      EXPECT_EQ(results[item].omitted, 0);
    }
  }
}

TEST_P(Detect, GivesTheSameBitsForACrowdInAnyOrder) {
  std::minstd_rand random(5);
  std::vector<Floats> crowd(2000);
  for (Floats& each : crowd) {
    const auto draw = [&](unsigned limit) { return static_cast<float>(random() % limit); };
    const float x = draw(6000) / 9;
    const float y = draw(6000) / 9;
    each = {x, y, x + 30 + draw(900) / 7, y + 30 + draw(900) / 7, draw(16) / 16, draw(3)};
  }
  std::vector<Floats> lists(2);
  for (Floats& list : lists) {
    std::ranges::shuffle(crowd, random);
    for (const Floats& each : crowd) list.insert(list.end(), each.begin(), each.end());
  }
  DetectSource source = kPlain;
  source.scale_x = 0.937F;
  source.offset_x = 3.3F;
  const DetectResult expected = detect_list(Twin::cpu, lists.front(), source);
  EXPECT_GT(expected.omitted, 0);
  for (const auto& result : detect(GetParam(), list_of(lists.front().size()), lists, source)) {
    EXPECT_EQ(as_list(result), as_list(expected));
    EXPECT_EQ(result.omitted, expected.omitted);
  }
}

}  // namespace
}  // namespace penstock::kernels
