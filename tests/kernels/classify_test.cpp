#include "kernels/detect/classify.hpp"

#include <algorithm>
#include <random>

#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Floats = std::vector<float>;

/// In doubles, by a sort.
std::vector<Ranked> expected_ranks(const Floats& values, Activation activation, std::size_t top) {
  double sum = 0;
  for (const float value : values) sum += std::isnan(value) ? 0 : std::exp(double{value});
  std::vector<Ranked> ranks;
  for (int index = 0; index < std::ssize(values); ++index) {
    const double value = values[index];
    const double score = activation == Activation::none      ? value
                         : activation == Activation::sigmoid ? 1 / (1 + std::exp(-value))
                                                             : std::exp(value) / sum;
    if (std::isfinite(score)) ranks.push_back({index, static_cast<float>(score)});
  }
  std::ranges::stable_sort(ranks, std::greater(), [&](Ranked each) { return values[each.index]; });
  ranks.resize(top);
  return ranks;
}

using Classify = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Classify);

TEST_P(Classify, RanksEachRowThroughTiesAndNaN) {
  using enum Activation;
  std::minstd_rand random(2);
  for (const Activation activation : {none, sigmoid, softmax, automatic}) {
    for (const auto& [classes, top] : {std::pair{3, 3}, {33, 33}, {1000, 5}}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(activation) << ", " << classes);
      const std::size_t row_floats = classes + 2;
      Memory memory(GetParam());
      std::vector<Floats> items;
      std::vector<ClassifyEntry> entries;
      for (const int rows : {1, 11}) {
        Floats& values = items.emplace_back(rows * row_floats);
        for (float& value : values) {
          value = random() % 5 == 0 ? NAN : static_cast<float>(random() % 40) - 9;
        }
        // One row has nothing to rank, and none can pass for probabilities.
        for (int row = 0; row < rows; ++row) values[row * row_floats] = -1;
        if (rows > 1) std::fill_n(values.begin(), classes, NAN);
        entries.push_back(
            {memory.copy_of(values), memory.poisoned<Ranked>(std::size_t{1} * rows * top), rows});
      }
      memory.run(ClassifyArgs{memory.table_of(entries), row_floats, classes, top, activation},
                 PENSTOCK_TWINS(classify));
      for (std::size_t item = 0; item < items.size(); ++item) {
        for (std::ptrdiff_t row = 0; row < entries[item].rows; ++row) {
          const float* first = items[item].data() + row * row_floats;
          const auto expected = expected_ranks({first, first + classes}, activation, top);
          const auto got = memory.read(entries[item].result + row * top, top);
          for (int place = 0; place < top; ++place) {
            ASSERT_EQ(got[place].index, expected[place].index) << row << ", " << place;
            ASSERT_NEAR(got[place].score, expected[place].score, 1e-5);
          }
        }
      }
    }
  }
}

TEST_P(Classify, LeavesProbabilitiesAsTheyAre) {
  Memory memory(GetParam());
  const ClassifyEntry entry{memory.copy_of(Floats{0.25F, 0.625F, 0.125F}),
                            memory.poisoned<Ranked>()};
  memory.run(ClassifyArgs{memory.table_of(std::vector{entry}), 3, 3}, PENSTOCK_TWINS(classify));
  const Ranked best = memory.read(entry.result).front();
  EXPECT_EQ(best.index, 1);
  EXPECT_EQ(best.score, 0.625F);
}

}  // namespace
}  // namespace penstock::kernels
