#include "pipeline/plan/limits.hpp"

#include <gtest/gtest.h>

namespace penstock {
namespace {

constexpr std::size_t kMib = std::size_t{1} << 20;

std::pair<std::uint32_t, std::uint32_t> lanes_and_batch(std::size_t room_mib,
                                                        const PipelineOptions& options = {}) {
  StageGraph graph{.source = {.kind = Kind::video}};
  graph.segments.resize(1);
  graph.nodes.push_back({.needs = {.output_bytes = 6 * kMib, .own_bytes = 6 * kMib}});
  const Limits limits(options, graph, true, room_mib * kMib);
  return {limits.lanes, limits.max_batch};
}

TEST(Limits, AHeavyStageGetsTheLanesAndBatchThatFit) {
  EXPECT_EQ(lanes_and_batch(2166), std::pair(4U, 32U));
  EXPECT_EQ(lanes_and_batch(1333), std::pair(4U, 16U));
  EXPECT_EQ(lanes_and_batch(400), std::pair(3U, 8U));
  EXPECT_EQ(lanes_and_batch(66), std::pair(2U, 2U));
  EXPECT_EQ(lanes_and_batch(3), std::pair(1U, 1U));
}

TEST(Limits, WhatIsSetStays) {
  EXPECT_EQ(lanes_and_batch(400, {.lanes = 8}), std::pair(8U, 2U));
  EXPECT_EQ(lanes_and_batch(400, {.max_batch = 12}), std::pair(2U, 12U));
  EXPECT_EQ(lanes_and_batch(3, {.lanes = 3, .max_batch = 12}), std::pair(3U, 12U));
}

}  // namespace
}  // namespace penstock
