// The clips sink on a sensor whose events lie well behind its latest block.

#include <gtest/gtest.h>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/takes_samples.hpp"
#include "tests/plugins/make_plugin.hpp"
#include "tests/support/fake_sink_host.hpp"
#include "tests/support/scratch_folder.hpp"

namespace penstock {
namespace {

constexpr std::int64_t kStartNs = 1'772'357'400 * kNsPerSecond;  // 2026-03-01T09:30:00Z

/// It gives a block of one sample each second.
class Sensor final : public SourceHandle {
 public:
  const SourceInfo& info() const override { return own; }
  std::int64_t delivered_time_ns() const override { return kStartNs + second * kNsPerSecond; }

  SourceInfo own{.name = "s", .instance = 1};
  std::int64_t second = -1;
};

TEST(SensorClips, HaveTheirPreRollThoughTheEventIsOfAnEarlierSample) {
  ScratchFolder folder;
  FakeSinkHost host;
  const auto sensor = std::make_shared<Sensor>();
  sensor->own.handle = sensor;
  const auto sink = make_plugin(builtin_types().sinks().at("clips"),
                                {{"dir", folder.path("")}, {"before_s", 2}, {"after_s", 1}});
  sink->open(host);
  sink->begin();
  const auto feed_up_to = [&](std::int64_t last_s) {
    const std::array<std::byte, sizeof(float)> sample{};
    while (sensor->second < last_s) {
      const std::int64_t pts_ns = ++sensor->second * kNsPerSecond;
      dynamic_cast<TakesSamples&>(*sink).take_samples(
          sensor->own, {.bytes = sample,
                        .format = {.rate_hz = 1},
                        .length = 1,
                        .position = static_cast<std::uint64_t>(sensor->second),
                        .pts_ns = pts_ns,
                        .time_ns = kStartNs + pts_ns});
      sink->tick();
    }
  };
  const auto raise = [&](std::int64_t at_s, std::int64_t lag_s) {
    feed_up_to(at_s + lag_s);
    sink->write(std::array{Record{.source = &sensor->own,
                                  .stage = "trigger",
                                  .pts_ns = at_s * kNsPerSecond,
                                  .time_ns = kStartNs + at_s * kNsPerSecond}});
  };
  raise(20, 10);
  raise(80, 40);  // This one is too late, and shows how much must be kept.
  raise(200, 40);
  sink->close();
  EXPECT_TRUE(std::filesystem::exists(folder.path("s/20260301T093018.000Z.wav")));
  EXPECT_TRUE(std::filesystem::exists(folder.path("s/20260301T093318.000Z.wav")));
  EXPECT_EQ(host.lost, 1);
}

}  // namespace
}  // namespace penstock
