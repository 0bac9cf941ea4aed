#include "plugins/sources/samples/rate_check.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

constexpr double kDeclaredHz = 2000;

/// Takes the time at which a packet's signal ends, by the declared rate. Returns when the packet
/// comes, or nothing if it is lost.
using Network = std::function<std::optional<double>(double signal_s)>;

std::optional<double> told_within(double wall_s, std::uint64_t each, bool has_counter,
                                  const Network& network) {
  RateCheck check(kDeclaredHz);
  double now_s = 0;
  for (std::uint64_t sent = each; now_s < wall_s; sent += each) {
    const std::optional<double> arrival_s = network(static_cast<double>(sent) / kDeclaredHz);
    if (!arrival_s) {
      if (has_counter) check.skip(each);
      continue;
    }
    now_s = std::max(now_s, *arrival_s);
    if (const auto rate_hz = check.add(each, to_ns(now_s))) return rate_hz;
  }
  return std::nullopt;
}

TEST(RateCheck, TellsAWrongRateWithinTenSeconds) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> share;
  for (const double ratio : {0.25, 0.5, 0.9, 1.088, 2.0, 10.0}) {
    for (const std::uint64_t each : {20, 100}) {
      const auto told = told_within(10, each, true, [&](double signal_s) -> std::optional<double> {
        if (share(random) < 0.02) return std::nullopt;
        return signal_s / ratio + 0.0005 * share(random);
      });
      ASSERT_TRUE(told) << ratio << ' ' << each;
      EXPECT_NEAR(*told, ratio * kDeclaredHz, 0.01 * ratio * kDeclaredHz);
    }
  }
}

TEST(RateCheck, TellsAFastSenderThatSendsInBursts) {
  const auto told =
      told_within(15, 100, true, [](double signal_s) { return std::ceil(signal_s) / 2; });
  ASSERT_TRUE(told);
  EXPECT_NEAR(*told, 2 * kDeclaredHz, 0.2 * kDeclaredHz);
}

TEST(RateCheck, SaysNothingOfARightRate) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> share;
  for (int round = 0; round < 60; ++round) {
    const double period_s = 0.3 + 12 * share(random) * share(random);
    const double amount = 0.1 + 0.8 * share(random);
    const auto periods = [&](double signal_s) { return std::floor(signal_s / period_s); };
    const std::vector<std::pair<const char*, Network>> networks{
        {"jitter", [&](double s) { return s + amount * share(random); }},
        {"bursts", [&](double s) { return periods(s) * period_s + std::fmod(s, period_s) / 50; }},
        {"pauses", [&](double s) { return s + periods(s) * period_s * amount; }},
        {"a backlog at the start", [&](double s) { return std::max(s - period_s, 0.0); }},
        {"catching up", [&](double s) { return s < 2 ? s : std::max(s, 12 + s * amount); }},
        {"a clock's drift", [&](double s) { return s * (0.999 + 0.002 * amount); }},
        {"loss",
         [&](double s) { return share(random) < amount / 3 ? std::nullopt : std::optional(s); }},
    };
    for (const auto& [what, network] : networks) {
      EXPECT_FALSE(told_within(300, round % 3 == 0 ? 20 : 200, round % 2 == 0, network))
          << what << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace penstock
