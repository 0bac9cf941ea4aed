#include "pipeline/intake/gap_merger.hpp"

#include <gtest/gtest.h>

namespace penstock {
namespace {

TEST(GapMerger, GivesAFewAtOnceAndThenOneASecondWithExactSums) {
  GapMerger merger;
  std::vector<GapMerger::Gaps> given;
  // A gap of 2 in every 5, a hundred times a second for ten seconds.
  for (std::int64_t gap = 0; gap < 1000; ++gap) {
    merger.add(5 * gap, 2);
    if (merger.claim_turn(gap * kNsPerSecond / 100, 3)) given.push_back(merger.take());
  }
  given.push_back(merger.take());
  ASSERT_EQ(given.size(), 3 + 9 + 1);
  std::uint64_t before = 0;
  for (const GapMerger::Gaps& gaps : given) {
    EXPECT_EQ(gaps.at, 5 * before);
    EXPECT_EQ(gaps.missing, 2 * gaps.count);
    before += gaps.count;
  }
  EXPECT_EQ(before, 1000);
  EXPECT_EQ(given[2].count, 1);
  for (int turn = 0; turn < 4; ++turn) EXPECT_EQ(merger.claim_turn(60 * kNsPerSecond, 3), turn < 3);
}

}  // namespace
}  // namespace penstock
