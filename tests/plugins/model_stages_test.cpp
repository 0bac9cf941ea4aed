#include <gtest/gtest.h>

#include "plugins/models/runtime/batch_plan.hpp"

namespace penstock {
namespace {

using Sizes = std::vector<std::size_t>;

Sizes batches_for(std::size_t rows, const std::vector<BatchCost>& costs) {
  const Sizes plan = plan_batches(costs, rows);
  Sizes batches;
  for (; rows > 0; rows -= std::min(rows, batches.back())) {
    batches.push_back(costs[plan[rows]].rows);
  }
  return batches;
}

TEST(BatchPlan, SizesGoFromTheLargestDownToOne) {
  EXPECT_EQ(batch_sizes(16), (Sizes{16, 4, 1}));
  EXPECT_EQ(batch_sizes(10), (Sizes{10, 3, 1}));
  EXPECT_EQ(batch_sizes(1), (Sizes{1}));
}

TEST(BatchPlan, PadsASmallModelAndCutsUpALargeOne) {
  const std::vector<BatchCost> small{{16, 12}, {4, 11}, {1, 10}};
  EXPECT_EQ(batches_for(5, small), (Sizes{16}));
  EXPECT_EQ(batches_for(2, small), (Sizes{4}));
  EXPECT_EQ(batches_for(17, small), (Sizes{16, 1}));
  const std::vector<BatchCost> large{{16, 150}, {4, 40}, {1, 14}};
  EXPECT_EQ(batches_for(9, large), (Sizes{4, 4, 1}));
  EXPECT_EQ(batches_for(3, large), (Sizes{4}));
  EXPECT_EQ(batches_for(15, large), (Sizes{16}));
  EXPECT_EQ(batches_for(7, {{3, 1}}), (Sizes{3, 3, 3}));
}

}  // namespace
}  // namespace penstock
