#include "plugins/sources/timeline.hpp"

#include <gtest/gtest.h>

#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/source.hpp"

namespace penstock {
namespace {

constexpr std::int64_t kMs = 1'000'000;

Timeline opened(bool realtime) {
  Timeline timeline(Setting::Table{{"realtime", realtime}, {"start_time", 5000 * kMs}});
  timeline.open();
  return timeline;
}

TEST(Timeline, TakesTheRecordedTimeOnceAndOnlyIfAskedTo) {
  Timeline asked(Setting::Table{{"realtime", false}, {"start_time_from", "metadata"}});
  asked.open();
  EXPECT_THROW(asked.take_recorded_time(std::nullopt), SourceError);
  asked.take_recorded_time(7000 * kMs);
  EXPECT_EQ(asked.place(0, 40 * kMs).time_ns, 7000 * kMs);
  asked.open();
  asked.take_recorded_time(7000 * kMs);
  EXPECT_EQ(asked.place(0, 40 * kMs).time_ns, 7040 * kMs) << "a loop goes on";

  Timeline other = opened(false);
  other.take_recorded_time(std::nullopt);
  other.take_recorded_time(7000 * kMs);
  EXPECT_EQ(other.place(0, 0).time_ns, 5000 * kMs);
}

TEST(Timeline, StartsAtZeroAndNeverGoesBack) {
  constexpr std::int64_t kNone = -1;
  struct Step {
    const char* what;
    std::int64_t stamp_ms, duration_ms, pts_ms;
    bool restarts = false;
    bool opens = false;
  };
  Timeline timeline = opened(false);
  for (const Step& step : std::initializer_list<Step>{
           {"no timestamp and no rate", kNone, 0, 0},
           {"25 a second are assumed", kNone, 100, 40},
           {"the first timestamp goes on from there", 10'000, 100, 140},
           {"a variable rate is kept", 10'300, 0, 440},
           {"the last step stands in for a duration", kNone, 100, 740},
           {"jitter waits", 10'500, 100, 740},
           {"and leaves no drift", 10'700, 100, 840},
           {"a jump back is a new series", 0, 100, 940, true},
           {"which goes on", 100, 100, 1040},
           {"a loop", 10'000, 100, 1140, true, true},
       }) {
    SCOPED_TRACE(step.what);
    if (step.opens) timeline.open();
    std::optional<std::int64_t> stamp_ns;
    if (step.stamp_ms != kNone) stamp_ns = step.stamp_ms * kMs;
    const Timeline::Place place = timeline.place(stamp_ns, step.duration_ms * kMs);
    EXPECT_EQ(place.pts_ns, step.pts_ms * kMs);
    EXPECT_EQ(place.time_ns, (5000 + step.pts_ms) * kMs);
    EXPECT_EQ(place.restarts, step.restarts);
  }
}

TEST(Timeline, LiveInputCountsAnOutageAndLeavesTimeToTheCommit) {
  Timeline timeline = opened(false);
  timeline.set_live();
  timeline.place(0, kMs);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  timeline.open();
  const Timeline::Place place = timeline.place(0, kMs);
  EXPECT_GE(place.pts_ns, 20 * kMs);
  EXPECT_EQ(place.time_ns, 0);
  EXPECT_TRUE(place.restarts);
}

TEST(Timeline, RealtimeWaitsUntilDueOrStopped) {
  Timeline timeline = opened(true);
  const std::int64_t before_ns = steady_ns();
  timeline.pace(0, {});
  timeline.pace(30 * kMs, {});
  EXPECT_GE(steady_ns() - before_ns, 30 * kMs);
  // Joining it takes a day unless the stop is heeded.
  const std::jthread sleeper(
      [&](const std::stop_token& stop) { timeline.pace(86'400 * kNsPerSecond, stop); });
}

}  // namespace
}  // namespace penstock
