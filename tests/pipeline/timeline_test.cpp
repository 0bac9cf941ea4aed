// The gap accounting. Planted delays give lower bounds only, so a loaded machine cannot fail these.

#include <algorithm>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/timeline/device_clock.hpp"
#include "pipeline/timeline/gap_meter.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;

using Gaps = OnDevice;
PENSTOCK_ON_BOTH_DEVICES(Gaps);

double total_s(const TimeSplit& split) {
  return split.busy_s + split.gaps_s() + split.starved_s;
}

TEST(GapMeter, SplitsOverlappingJobsFourWaysWhereverItIsSettled) {
  for (const std::int64_t step_ns : {1, 7, 100}) {
    GapMeter meter(0);
    // Waits from 5, runs 10-20, waits for an event, runs 30-40.
    const std::vector<Span> first{{10, 20}, {20, 30, Span::Kind::wait}, {30, 40}};
    meter.add(60, std::vector<Span>{{70, 75}, {80, 90}});
    meter.add(5, first);
    meter.add(15, std::vector<Span>{{24, 28}});
    for (std::int64_t time_ns = 0; time_ns < 100; time_ns += step_ns) meter.settle(time_ns);
    meter.settle(100);
    const TimeSplit split = meter.read();
    EXPECT_EQ(to_ns(split.busy_s), 39);
    EXPECT_EQ(to_ns(split.intra_job_gap_s), 11);
    EXPECT_EQ(to_ns(split.inter_job_gap_s), 15);
    EXPECT_EQ(to_ns(split.starved_s), 35);
    EXPECT_DOUBLE_EQ(split.overhead(), 26.0 / 65);
  }
}

TEST(DeviceClock, FollowsADriftingClockDespiteLateSightings) {
  for (const double drift : {-50e-6, 0.0, 50e-6}) {
    const auto on_device = [&](std::int64_t host_ns) {
      return host_ns + to_ns(1e9) + to_ns(to_seconds(host_ns) * drift);
    };
    DeviceClock clock;
    for (std::int64_t job = 0; job < 10'000; ++job) {
      const std::int64_t at_ns = job * 1'000'000;
      const std::int64_t late_ns = job % 10 == 0 ? 1000 : 300'000;
      clock.observe(at_ns, on_device(at_ns + 8000), on_device(at_ns + 50'000),
                    at_ns + 50'000 + late_ns);
      ASSERT_LE(std::abs(clock.to_host(on_device(at_ns)) - at_ns), 2500) << job;
    }
  }
}

struct Measured {
  PipelineStats stats;
  double elapsed_s;
};

/// Ten items through one lane, one job each, and then a quiet spell.
Measured measure(const std::shared_ptr<Device>& device, const std::vector<StageEntry>& stages,
                 std::uint32_t words = 1) {
  const std::int64_t start_ns = steady_ns();
  Harness harness(device);
  const Pipeline& pipeline =
      harness.add_pipeline(toys(), kToyVideo, stages, {.lanes = 1, .max_batch = 1});
  const auto source = harness.attach("a", {.ring_slots = 10});
  for (int k = 0; k < 10; ++k) feed_sum(*source, 1, words);
  harness.drain();
  const double starved_s = pipeline.stats().time.starved_s;
  EXPECT_TRUE(eventually([&] { return pipeline.stats().time.starved_s > starved_s + 0.15; }));
  harness.drain();
  return {pipeline.stats(), to_seconds(steady_ns() - start_ns)};
}

TEST_P(Gaps, StagesOfKnownLengthAreBusyTimeAndAQuietSourceIsNoOverhead) {
  const auto [stats, elapsed_s] =
      measure(device, {{"toy", {{"delay_us", 10'000}}, "a"}, {"toy", {{"delay_us", 30'000}}, "b"}});
  const double stages_s = stats.stages[0].seconds.sum + stats.stages[1].seconds.sum;
  EXPECT_GE(stats.stages[0].seconds.sum, 0.1);
  EXPECT_GE(stats.stages[1].seconds.sum, 0.3);
  for (const TimeSplit& split : {stats.time, stats.lanes[0]}) {
    EXPECT_GE(split.busy_s, 0.999 * stages_s);
    EXPECT_LT(split.busy_s, stages_s + 0.1) << "the quiet spell is not in it";
    EXPECT_EQ(split.intra_job_gap_s, 0) << "a job of one launch has no gaps in it";
    EXPECT_LE(total_s(split), elapsed_s);
  }
  RecordProperty("busy_s", std::to_string(stats.time.busy_s));
}

TEST_P(Gaps, ADispatcherDelayBeforeAJobIsAGapBetweenJobs) {
  // On a GPU, items of this size go through the copy engine.
  const PipelineStats stats = measure(device, {{"toy", {{"stall_us", 20'000}}}}, 33'000).stats;
  for (const TimeSplit& split : {stats.time, stats.lanes[0]}) {
    EXPECT_GE(split.inter_job_gap_s, 0.199);
    EXPECT_EQ(split.intra_job_gap_s, 0);
    EXPECT_GT(split.overhead(), 0.5);
  }
  RecordProperty("inter_job_gap_s", std::to_string(stats.time.inter_job_gap_s));
}

TEST_P(Gaps, ADispatcherDelayAtAGateIsAGapWithinTheJob) {
  const PipelineStats stats =
      measure(device, {{"toy", {}, "gate"}, {"toy", {{"when", "gate"}, {"stall_us", 20'000}}}})
          .stats;
  for (const TimeSplit& split : {stats.time, stats.lanes[0]}) {
    EXPECT_GE(split.intra_job_gap_s, 0.199);
    EXPECT_GT(split.overhead(), 0.5);
  }
  RecordProperty("intra_job_gap_s", std::to_string(stats.time.intra_job_gap_s));
}

TEST_P(Gaps, APauseIsStarvation) {
  Harness harness(device);
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  pipeline.set_paused(true);
  const auto source = harness.attach("a");
  feed_sum(*source, 1);
  const double starved_s = pipeline.stats().time.starved_s;
  EXPECT_TRUE(eventually([&] { return pipeline.stats().time.starved_s > starved_s + 0.3; }));
  EXPECT_EQ(pipeline.stats().time.gaps_s(), 0);
  EXPECT_EQ(source->stats().in_flight, 1);
}

TEST_P(Gaps, WaitingForTheDeliveryThreadIsAGapBetweenJobs) {
  Harness harness(device);
  const auto dawdle = [](const JobTrace&) { std::this_thread::sleep_for(10ms); };
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}},
                                            {.lanes = 1, .max_batch = 1, .on_job = dawdle});
  pipeline.set_paused(true);
  const auto source = harness.attach("a");
  // Far more than there are jobs, so the last waits until most of the others have been delivered.
  for (int k = 0; k < 40; ++k) feed_sum(*source, 1);
  harness.drain();
  EXPECT_TRUE(eventually([&] { return pipeline.stats().time.inter_job_gap_s > 0.25; }));
}

/// On a GPU these are its own timestamps, and the upload is a megabyte through the copy engine.
TEST_P(Gaps, OneJobsUploadOverlapsAnothersKernelsAndStateWaitsItsTurn) {
  std::vector<std::vector<Span>> jobs(4);
  const auto keep = [&](const JobTrace& trace) {
    jobs.at(trace.job - 1).assign(trace.spans.begin(), trace.spans.end());
  };
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {{"toy", {{"state", true}, {"delay_us", 200'000}}}},
                       {.lanes = 2, .max_batch = 1, .on_job = keep});
  const auto source = harness.attach("a");
  for (std::size_t k = 0; k < jobs.size(); ++k) {
    feed_sum(*source, 1, 1U << 18);
    std::this_thread::sleep_for(20ms);
  }
  harness.drain();
  const auto span = [&](std::size_t job, Span::Kind kind) {
    const auto found = std::ranges::find(jobs[job], kind, &Span::kind);
    return found == jobs[job].end() ? Span{} : *found;
  };
  // The clock's offset moves a little from one job to the next.
  constexpr std::int64_t kClockSlackNs = 100'000;
  int overlaps = 0;
  for (std::size_t job = 1; job < jobs.size(); ++job) {
    const Span upload = span(job, Span::Kind::upload);
    const Span kernels = span(job - 1, Span::Kind::stage);
    EXPECT_GT(upload.end_ns, upload.begin_ns);
    EXPECT_GE(span(job, Span::Kind::stage).begin_ns, kernels.end_ns - kClockSlackNs);
    if (upload.begin_ns > kernels.begin_ns && upload.end_ns < kernels.end_ns) {
      ++overlaps;
      EXPECT_GT(span(job, Span::Kind::wait).end_ns, 0);
    }
  }
  EXPECT_GT(overlaps, 0);
}

}  // namespace
}  // namespace penstock::test
