#include "plugins/sources/samples/csv/row_clock.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "plugins/sources/samples/bad_input.hpp"
#include "plugins/sources/samples/csv/timing.hpp"

namespace penstock::csv {
namespace {

/// By the row that follows each.
using Gaps = std::map<std::size_t, std::uint64_t>;

Timing timing_of(const std::vector<double>& times, std::optional<double> given_hz = {}) {
  return Timing::of({.time = TimeColumn{.unit_s = 1}}, times, given_hz);
}

Gaps gaps_in(const std::vector<double>& times, const Spacing& spacing) {
  RowClock clock(spacing);
  Gaps gaps;
  for (std::size_t row = 0; row < times.size(); ++row) {
    const RowClock::Verdict verdict = clock.next(std::span(times).subspan(row));
    EXPECT_FALSE(verdict.restarts || verdict.is_lost) << row;
    if (verdict.missing > 0) gaps[row] = verdict.missing;
  }
  return gaps;
}

std::vector<double> cut_to(double tick_s, double rate_hz, int rows) {
  std::vector<double> times(rows);
  for (int row = 0; row < rows; ++row)
    times[row] = std::floor((0.7 + row / rate_hz) / tick_s) * tick_s;
  return times;
}

TEST(RowClock, FindsTheRateAndEachGapUnderJitter) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> share;
    const double rate_hz = std::pow(10, 6 * share(random));
    const double jitter = seed % 4 * 0.07;
    const double loss = seed % 5 * 0.025;
    std::vector<double> times;
    Gaps gaps;
    for (double number = 0; times.size() < 2000; ++number) {
      if (times.size() > 20 && times.size() < 1990 && share(random) < loss) {
        number += static_cast<double>(gaps[times.size()] = 1 + random() % 3 * (random() % 20));
      }
      times.push_back((number + jitter * (2 * share(random) - 1)) / rate_hz);
    }
    const Timing timing = timing_of(times);
    EXPECT_NEAR(timing.rate_hz, rate_hz, 2e-3 * rate_hz) << seed;
    EXPECT_EQ(gaps_in(times, *timing.spacing), gaps) << seed;
  }
}

TEST(RowClock, TakesRoundedTimesForNoGaps) {
  for (const auto& [tick_s, rate_hz] : {std::pair{1e-6, 25'600.0},
                                        {1e-3, 400},
                                        {1e-3, 600},
                                        {1e-3, 1024},
                                        {1e-3, 1600},
                                        {1e-3, 25'600},
                                        {1e-2, 44'100},
                                        {1, 500}}) {
    const std::vector<double> times = cut_to(tick_s, rate_hz, 20'000);
    const Timing timing = timing_of(times);
    EXPECT_NEAR(timing.rate_hz, rate_hz, 1e-4 * rate_hz) << tick_s;
    EXPECT_EQ(gaps_in(times, *timing.spacing), Gaps()) << rate_hz;
  }
}

TEST(RowClock, FindsLossesShorterThanATick) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const double rate_hz = 20 + static_cast<double>(random() % 4000) / 10;
    std::vector<double> times = cut_to(1, rate_hz, static_cast<int>(40 * rate_hz));
    const auto lost = static_cast<int>(12 + random() % static_cast<unsigned>(3 * rate_hz));
    const auto first = times.begin() + std::ssize(times) / 4 + static_cast<int>(random() % 400);
    times.erase(first, first + lost);
    const Timing timing = timing_of(times);
    EXPECT_NEAR(timing.rate_hz, rate_hz, 2e-3 * rate_hz) << seed;
    const Gaps gaps = gaps_in(times, *timing.spacing);
    ASSERT_EQ(gaps.size(), 1) << seed;
    // A few of the rows may be of a tick that lacks too few to tell.
    EXPECT_NEAR(static_cast<double>(gaps.begin()->second), lost, *timing.spacing->slack + 1)
        << seed;
  }
}

TEST(RowClock, TakesPacketsAndDelaysUnderACoarseClockForNoGaps) {
  for (const int packet : {1, 7, 16, 32, 51}) {
    for (const double delay_s : {0.0, 0.02, 0.6}) {
      std::mt19937 random(packet);
      std::vector<double> times{0};
      for (int row = 0; row < 20'000; ++row) {
        const double sent_s = 0.3 + (row - row % packet) / 100.0;
        const double late_s = random() % 300 == 0 ? delay_s : 0;
        times.push_back(std::max(times.back(), std::floor(sent_s + late_s)));
      }
      const Timing timing = timing_of(times);
      EXPECT_NEAR(timing.rate_hz, 100, 0.2) << packet << ' ' << delay_s;
      EXPECT_EQ(gaps_in(times, *timing.spacing), Gaps()) << packet << ' ' << delay_s;
    }
  }
}

TEST(RowClock, NeedsTheRateToTellRoundingFromRegularLoss) {
  const std::vector<double> times = cut_to(1e-3, 900, 2000);
  EXPECT_NE(timing_of(times).warning.find("set rate_hz"), std::string::npos);
  const Timing told = timing_of(times, 900);
  EXPECT_EQ(told.warning, "");
  EXPECT_EQ(gaps_in(times, *told.spacing), Gaps());
}

TEST(RowClock, TakesRowsThatWereHeldUpForNoGap) {
  std::vector<double> times = cut_to(1e-9, 1000, 2000);
  for (int row = 0; row < 40; ++row) times[500 + row] = times[539] - 1e-6 * (39 - row);
  const Timing timing = timing_of(times);
  EXPECT_NEAR(timing.rate_hz, 1000, 5);
  EXPECT_EQ(gaps_in(times, *timing.spacing), Gaps());
}

TEST(RowClock, NeverPassesOverAChangeOfRateInSilence) {
  for (const double ratio : {0.1, 0.5, 0.8, 0.9, 1.1, 1.25, 2.0, 7.0}) {
    std::vector<double> times{0};
    for (int row = 0; row < 3000; ++row) times.push_back(times.back() + (row < 2000 ? 1 : ratio));
    try {
      const Timing timing = timing_of(times);
      EXPECT_GT(timing.spacing->gaps, 20) << ratio;
    } catch (const BadInput& error) {
      EXPECT_NE(std::string(error.what()).find("unevenly spaced"), std::string::npos);
    }
  }
}

}  // namespace
}  // namespace penstock::csv
