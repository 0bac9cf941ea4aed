#include "plugins/media/pool/placement.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace penstock::media {
namespace {

// What an H100's decoders and a server's core make of each kind of camera.
const Demand kFull{.gpu = 0, .pixels = 2e6, .hardware_load = 30 / 5400.0, .software_load = 0.12};
const Demand kSmall{.gpu = 0, .pixels = 2e5, .hardware_load = 10 / 30e3, .software_load = 0.008};
const Demand kSlow{.gpu = 0, .pixels = 2e6, .hardware_load = 5 / 5000.0, .software_load = 0.025};
const Capacity kMachine{.cores = 10, .sessions = {{0, 224}}};

std::ptrdiff_t count(const std::vector<Placement>& placements, Way way) {
  return std::ranges::count(placements, way, &Placement::way);
}

bool keeps_all(const std::vector<Placement>& placements) {
  return std::ranges::all_of(placements, [](const Placement& each) { return each.share == 1; });
}

TEST(Placement, SessionsComeFirst) {
  const auto placements = place(std::vector(150, kFull), kMachine);
  EXPECT_EQ(count(placements, Way::own), 150);
  EXPECT_TRUE(keeps_all(placements));
}

TEST(Placement, SoftwareTakesTheSmallestOfThoseWithoutASession) {
  std::vector demands(100, kFull);
  demands.insert(demands.end(), 500, kSmall);
  const auto placements = place(demands, kMachine);
  EXPECT_EQ(count(placements, Way::own), 224);
  EXPECT_EQ(count(placements, Way::software), 376);
  for (std::size_t each = 0; each < 100; ++each) EXPECT_EQ(placements[each].way, Way::own);
  EXPECT_TRUE(keeps_all(placements));
}

TEST(Placement, SessionsAreSharedOnceTheCoresAreFull) {
  std::vector demands(800, kSlow);
  demands[799].rank = Rank::high;
  demands[798].group_s = 10;
  demands[797].can_move = false;
  demands[797].way = Way::own;
  const auto placements = place(demands, kMachine);
  EXPECT_LE(std::abs(count(placements, Way::software) - 320), 1);
  EXPECT_GT(count(placements, Way::own), 150);
  EXPECT_EQ(count(placements, Way::none), 0);
  for (const int each : {797, 799}) EXPECT_EQ(placements[each].way, Way::own) << each;
  EXPECT_NE(placements[798].way, Way::shared);
  EXPECT_TRUE(keeps_all(placements));
}

Demand seatable(Demand demand, double fps) {
  demand.frame_s = 1 / fps;
  demand.pictures = demand.most_seats = 4;
  return demand;
}

std::ptrdiff_t count_in(const std::vector<Placement>& placements, std::uint32_t seats) {
  return std::ranges::count(placements, Placement{Way::own, 1, seats});
}

TEST(Placement, ACrowdSitsTogetherAsFarAsItsRateAllows) {
  EXPECT_EQ(count_in(place(std::vector(31, seatable(kSmall, 10)), kMachine), 1), 31);
  EXPECT_EQ(count_in(place(std::vector(150, seatable(kFull, 15)), kMachine), 2), 150);
  EXPECT_EQ(count_in(place(std::vector(40, seatable(kFull, 30)), kMachine), 1), 40);
  EXPECT_EQ(count_in(place(std::vector(800, seatable(kSlow, 5)), kMachine), 4), 800);

  std::vector demands(1000, seatable(kSmall, 10));
  demands[0].rank = Rank::high;
  const auto placements = place(demands, kMachine);
  EXPECT_EQ(placements[0], (Placement{Way::own, 1, 1}));
  EXPECT_EQ(count_in(placements, 4), 4 * 223);
  EXPECT_EQ(count(placements, Way::software), 107);
}

TEST(Placement, ASourceKeepsItsSeatWhileThatStillSuits) {
  std::vector demands(40, seatable(kFull, 15));
  for (Demand& each : demands) each.way = Way::own;
  demands[1].seats = demands[2].seats = 2;
  demands[2].frame_s = 1 / 20.0;
  demands[3].seats = 4;
  const auto placements = place(demands, kMachine);
  EXPECT_EQ(count_in(placements, 1), 37);
  EXPECT_EQ(count_in(placements, 2), 3);
}

TEST(Placement, OnlySourcesOfOneKindSitTogether) {
  std::vector demands(6, seatable(kSmall, 10));
  demands[4].kind = {1};
  demands[5].pictures = 3;
  EXPECT_EQ(count(place(demands, {0, {{0, 3}}}), Way::own), 6);
  EXPECT_EQ(count(place(demands, {0, {{0, 2}}}), Way::shared), 2);
}

TEST(Placement, WhileSessionsAreBeingMadeMostAreForOneSourceEach) {
  const Capacity starting{.cores = 10, .sessions = {{0, 41}}, .more_sessions = {{0, 183}}};
  EXPECT_EQ(count(place(std::vector(170, kFull), starting), Way::own), 25);
}

TEST(Placement, UnderOverloadSharesAreAlikeAndFillTheDecoders) {
  for (const std::size_t cameras : {400, 1200}) {
    std::vector demands(cameras, kFull);
    for (std::size_t each = 0; each < 20; ++each) demands[each].rank = Rank::high;
    const auto placements = place(demands, kMachine);
    double on_gpu = 0;
    double least = 1;
    double most = 0;
    for (std::size_t each = 0; each < cameras; ++each) {
      const Way way = placements[each].way;
      const double share = placements[each].share;
      if (way != Way::software) on_gpu += share * kFull.hardware_load;
      if (each < 20) {
        EXPECT_EQ(placements[each], (Placement{Way::own, 1}));
        continue;
      }
      EXPECT_NE(way, Way::own);
      least = std::min(least, share);
      most = std::max(most, share);
    }
    EXPECT_NEAR(on_gpu, 0.92, 0.001);
    EXPECT_GT(least, 0.7 * most);
  }
}

TEST(Placement, ItsOwnAnswerChangesNothing) {
  for (const auto& [kind, cameras] : {std::pair{kFull, 170}, {kFull, 400}, {kSlow, 800}}) {
    std::vector demands(cameras, kind);
    std::vector<Placement> before;
    for (int round = 0; round < 4; ++round) {
      const auto placements = place(demands, kMachine);
      if (round == 3) {
        EXPECT_EQ(placements, before);
      }
      before = placements;
      for (int each = 0; each < cameras; ++each) demands[each].way = placements[each].way;
    }
  }
}

TEST(Placement, WhatOnlyOneKindCanTakeGoesThereOrNowhere) {
  Demand only_hardware = kFull;
  only_hardware.may_use_software = false;
  Demand only_software = kFull;
  only_software.gpu.reset();
  const std::vector demands{only_hardware, only_hardware, only_software};
  using enum Way;
  EXPECT_EQ(place(demands, {1, {{0, 1}}}),
            (std::vector<Placement>{{shared}, {shared}, {software}}));
  EXPECT_EQ(place(demands, {0, {{0, 2}}}), (std::vector<Placement>{{own}, {own}, {none}}));
  EXPECT_EQ(place(demands, {1, {{0, 0}}}), (std::vector<Placement>{{none}, {none}, {software}}));
}

TEST(Placement, ACameraThatIsOnlyRecordedLeavesASessionToShare) {
  std::vector demands(3, kFull);
  demands[0] = {.gpu = 0, .is_occasional = true};
  const auto placements = place(demands, {0, {{0, 2}}});
  EXPECT_EQ(placements[0].way, Way::shared);
  EXPECT_EQ(count(placements, Way::own), 1);
}

TEST(Placement, ALightSourceKeepsAllAndNoRankStarves) {
  using enum Rank;
  const std::vector<double> shares =
      fair_shares(std::vector<Load>{{0.01, normal}, {5, normal}, {50, normal}, {5, low}, {0}}, 1);
  EXPECT_EQ(shares[0], 1);
  EXPECT_NEAR(shares[1] * 5, shares[2] * 50, 1e-9);
  EXPECT_NEAR(shares[1], 16 * shares[3], 1e-9);
  EXPECT_EQ(shares[4], 1);
}

}  // namespace
}  // namespace penstock::media
