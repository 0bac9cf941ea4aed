// Gates, sources that come and go, and faults.

#include <algorithm>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;

using Lifecycle = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(Lifecycle);

/// A source's records as one line: `up 0 gap@1+2 3 ended`.
std::string story(const Harness& harness, std::string_view source) {
  std::string text;
  for (const Kept& record : harness.records("", source)) {
    const Value data = record.data();
    text += text.empty() ? "" : " ";
    if (data["state"]) {
      text += data["state"].text();
    } else if (data["event"]) {
      text += concat("gap@", data["at"].integer(), '+', data["missing"].integer());
    } else if (data["owed"]) {
      text += "owed";
    } else {
      text += concat(record.seq);
    }
  }
  return text;
}

TEST_P(Lifecycle, AGateRunsTheNextSegmentOverTheChosenItemsOnly) {
  constexpr std::uint32_t kItems = 200;
  // The gate finds something at each multiple of 7, and runs out every 10 items.
  const auto sum_for = [](std::uint32_t seq) { return 2 * seq + (seq % 7 == 0 ? 1 : 0); };
  for (const std::uint32_t lanes : {1, 4}) {
    gated_items_prepared = 0;
    Harness harness(device);
    harness.add_pipeline(toys(), kToySamples,
                         {{"toy", {{"state", true}, {"jitter_us", 200}}, "gate"},
                          {"toy_tensor",
                           {{"when", "gate"}, {"at_least_every_s", 10}, {"capturable", lanes == 1}},
                           "model",
                           {"source"}},
                          {"toy", {}, "decode"}},
                         {.lanes = lanes, .max_batch = 16});
    const auto source = harness.attach("a");
    for (std::uint32_t seq = 0; seq < kItems; ++seq) {
      feed_sum(*source, sum_for(seq), 1, seq * kNsPerSecond);
    }
    harness.drain();
    const auto records = harness.records("decode");
    ASSERT_EQ(records.size(), kItems);
    std::uint32_t last = 0;
    std::uint64_t chosen = 0;
    for (std::uint32_t seq = 0; seq < kItems; ++seq) {
      const bool runs = seq % 7 == 0 || seq % 10 == 0;
      if (runs) last = sum_for(seq) + 2;
      chosen += runs ? 1 : 0;
      ASSERT_EQ(value_of(records[seq]), last) << seq;
      ASSERT_EQ(records[seq].data()["stale"].boolean(), !runs) << seq;
    }
    EXPECT_EQ(gated_items_prepared, chosen);
  }
}

TEST_P(Lifecycle, SourcesComeAndGoWhileOthersRunAndGiveTheirMemoryBack) {
  Harness harness(device);
  const Pipeline& pipeline = harness.add_pipeline(
      toys(), kToySamples, {{"toy", {{"state", true}, {"jitter_us", 100}}}}, {.lanes = 3});
  const std::size_t lent_before = harness.runtime().memory_stats().lent_bytes;
  const std::uint64_t captures = pipeline.stats().graph_captures;
  const auto steady = harness.attach("steady");
  std::jthread producer([&] {
    while (feed_sum(*steady, 0)) std::this_thread::sleep_for(100us);
  });
  for (int round = 0; round < 50; ++round) {
    const auto source = harness.attach(std::to_string(round));
    for (int k = 0; k < 3; ++k) feed_sum(*source, 4);
    source->detach(SourceState::ended, "");
    EXPECT_FALSE(feed_sum(*source, 4));
    if (round % 2 == 0) continue;  // The others are let go of with their items in flight.
    EXPECT_TRUE(eventually([&] { return source->is_retired(); }));
  }
  steady->close();
  producer.join();
  harness.drain();
  for (int round = 0; round < 50; ++round) {
    const std::string name = std::to_string(round);
    ASSERT_EQ(story(harness, name), "up 0 1 2 ended");
    EXPECT_EQ(value_of(harness.records("toy", name).back(), "hash"), toy_hash(toy_hash(5, 5), 5));
  }
  EXPECT_EQ(steady->stats().processed, steady->stats().received);
  EXPECT_TRUE(
      eventually([&] { return harness.runtime().memory_stats().lent_bytes == lent_before; }));
  EXPECT_EQ(pipeline.stats().graph_captures, captures);
}

TEST_P(Lifecycle, HealthAndGapsTravelInOrderWithTheItems) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {{"toy", {{"state", true}, {"delay_us", 2000}}}});
  const auto source = harness.attach("a");
  source->report(SourceState::connecting, "");
  feed_sum(*source, 1);
  feed_sum(*source, 1);
  source->skip(3);
  feed_sum(*source, 1);
  source->report(SourceState::unreachable, "refused");
  source->report(SourceState::unreachable, "refused");
  source->restart();
  feed_sum(*source, 1);
  source->skip(2);
  source->detach(SourceState::failed, "broken");
  harness.drain();
  EXPECT_EQ(story(harness, "a"), "connecting up 0 1 gap@2+3 2 unreachable up 3 gap@7+2 failed");
  EXPECT_EQ(value_of(harness.records("toy").back(), "hash"), 2) << "a restart resets the state";
  EXPECT_EQ(source->stats().missing, 5);
}

TEST_P(Lifecycle, AnOutageGivesTheSameRecordsHoweverLongItLasts) {
  for (const bool lasts : {true, false}) {
    Harness harness(device);
    Pipeline& pipeline = harness.add_pipeline(toys(), kToyVideo, {{"toy", {{"owes", true}}}});
    pipeline.set_paused(!lasts);
    const auto source = harness.attach("a");
    feed_sum(*source, 1);
    source->report(SourceState::unreachable, "refused");
    if (lasts) {
      EXPECT_TRUE(eventually([&] { return story(harness, "a") == "up 0 unreachable"; }));
    }
    source->restart();
    feed_sum(*source, 1);
    harness.drain();
    EXPECT_EQ(story(harness, "a"), "up 0 unreachable up owed 1 owed ended") << lasts;
  }
}

TEST_P(Lifecycle, WhatIsOwedAfterDropsAndAnOutageDoesNotGoBackInTime) {
  Harness harness(device);
  Pipeline& pipeline = harness.add_pipeline(toys(), kToyVideo, {{"toy", {{"owes", true}}}});
  const auto source = harness.attach("a");
  source->set_live();
  feed_sum(*source, 1, 1, 10);
  EXPECT_TRUE(eventually([&] { return source->stats().processed == 1; }));
  pipeline.set_paused(true);
  feed_sum(*source, 1, 1, 20);
  source->report(SourceState::stalled, "");
  harness.drain();
  EXPECT_EQ(story(harness, "a"), "up 0 gap@1+1 stalled owed ended");
  EXPECT_TRUE(std::ranges::is_sorted(harness.records(""), {}, &Kept::pts_ns));
}

TEST_P(Lifecycle, APipelineThatCannotBeMadeLeavesNothingBehind) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  const std::size_t lent_bytes = harness.runtime().memory_stats().lent_bytes;
  EXPECT_THROW(harness.add_pipeline(
                   toys(), kToySamples,
                   {{"toy", {}, "gate"}, {"toy", {{"when", "gate"}, {"enqueue_throws", true}}}},
                   {.name = "broken"}),
               std::runtime_error);
  EXPECT_EQ(harness.runtime().memory_stats().lent_bytes, lent_bytes);
  feed_sum(*harness.attach("a"), 1);
  harness.drain();
  EXPECT_EQ(story(harness, "a"), "up 0 ended");
}

TEST_P(Lifecycle, ARuntimeMayEndWithJobsInFlightAndItsSourcesOutliveIt) {
  std::shared_ptr<Attachment> source;
  {
    Harness harness(device);
    harness.add_pipeline(toys(), kToySamples,
                         {{"toy", {{"state", true}, {"delay_us", 5000}}}, {"tally"}},
                         {.lanes = 4, .max_batch = 1});
    source = harness.attach("a");
    for (int k = 0; k < 60; ++k) feed_sum(*source, 1);
    EXPECT_TRUE(eventually([&] { return source->stats().processed > 0; }));
  }
  const SourceStats stats = source->stats();
  EXPECT_EQ(stats.state, total_dropped(stats) > 0 ? SourceState::stopped : SourceState::ended);
  EXPECT_EQ(stats.ring_fill_ratio, 0);
  EXPECT_EQ(stats.processed + total_dropped(stats) + stats.in_flight, 60);
}

TEST_P(Lifecycle, APipelineWithNoStagesWatchesHealth) {
  Harness harness(device);
  const Pipeline& pipeline = harness.add_pipeline(toys(), kToyVideo, {});
  const auto source = harness.attach("a");
  for (int k = 0; k < 20; ++k) feed_sum(*source, 1);
  harness.drain();
  EXPECT_EQ(story(harness, "a"), "up ended");
  EXPECT_EQ(source->stats().processed, 20);
  EXPECT_EQ(pipeline.stats().uploaded_bytes, 0);
}

TEST_P(Lifecycle, AStageErrorSpoilsOneItemAndOneBranch) {
  Harness harness(device);
  const Pipeline& pipeline = harness.add_pipeline(
      toys(), kToySamples,
      {{"toy", {{"throws_at", 1}}, "a"},
       {"tally"},
       {"toy", {{"capturable", false}, {"enqueue_throws", true}}, "b", {"source"}},
       {"toy", {}, "c", {"source"}}});
  const auto source = harness.attach("s");
  for (int k = 0; k < 3; ++k) feed_sum(*source, 1);
  harness.drain();
  EXPECT_EQ(harness.records("a").size(), 2);
  EXPECT_EQ(value_of(harness.records("tally").back(), "total"), 4);
  EXPECT_EQ(harness.records("b").size(), 0);
  EXPECT_EQ(harness.records("c").size(), 3);
  std::vector<std::uint64_t> errors;
  for (const StageStats& stage : pipeline.stats().stages) errors.push_back(stage.errors);
  EXPECT_EQ(errors, (std::vector<std::uint64_t>{1, 0, 3, 0}));
}

TEST_P(Lifecycle, AStageThatIsSlowToEnqueueHoldsUpNoOtherPipeline) {
  Harness harness(device);
  // The stage with state comes later in the list, and must not bring the dispatcher into it.
  harness.add_pipeline(toys(), kToySamples,
                       {{"toy", {{"capturable", false}, {"enqueue_waits", true}}, "slow"},
                        {"toy", {{"state", true}}, "kept", {"source"}}},
                       {.name = "slow", .lanes = 2, .max_batch = 1});
  const auto slow = harness.attach("a", {.ring_slots = 8});
  harness.add_pipeline(toys(), kToySamples, {{"toy", {}, "quick"}}, {.name = "quick"});
  const auto quick = harness.attach("b");

  enqueues_held = true;
  for (std::uint32_t seq = 0; seq < 6; ++seq) feed_sum(*slow, seq);
  for (std::size_t fed = 1; fed <= 20; ++fed) {
    feed_sum(*quick, 1);
    if (!eventually([&] { return harness.records("quick").size() == fed; })) break;
  }
  EXPECT_EQ(harness.records("quick").size(), 20);
  EXPECT_EQ(harness.records("slow").size(), 0);
  enqueues_held = false;
  enqueues_held.notify_all();
  harness.drain();
  const auto records = harness.records("slow");
  ASSERT_EQ(records.size(), 6);
  for (std::uint32_t seq = 0; seq < 6; ++seq) EXPECT_EQ(value_of(records[seq]), seq + 1);
  EXPECT_EQ(harness.records("kept").size(), 6);
}

std::string refusal(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const SourceError& error) {
    return concat(name_of(error.state), ": ", error.what());
  }
  return "accepted";
}

TEST_P(Lifecycle, ASourceThatDoesNotFitFailsAlone) {
  Harness harness(device, {.pinned_budget_bytes = std::size_t{8} << 20});
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}});
  const auto good = harness.attach("good");
  const Setting refuse = Setting::Table{{"toy", Setting::Table{{"refuses", true}}}};
  const auto bad = harness.attach("bad", {.overrides = refuse});
  EXPECT_EQ(refusal([&] { feed_sum(*bad, 1); }), "unsupported: stage toy: a planted refusal");
  EXPECT_EQ(refusal([&] { bad->commit({}, FrameFormat{.width = 8193, .height = 2}); }),
            "unsupported: the picture is 8193×2, and a side must be from 1 to 8192");
  EXPECT_EQ(refusal([&] { bad->commit({}, kToyBlock); }), "unsupported: the pipeline takes video");
  EXPECT_EQ(refusal([&] { bad->acquire(std::size_t{9} << 20); }),
            "failed: no room for 9.0 MiB of pinned memory: 0.0 MiB are in use, and "
            "pinned_memory_mb is 8");
  feed_sum(*good, 1);
  harness.drain();
  EXPECT_EQ(story(harness, "good"), "up 0 ended");
}

/// Ends the process, since a GPU cannot be used again after a fault.
[[noreturn]] void run_into_a_fault(const std::shared_ptr<Device>& device) {
  std::atomic<int> faults{0};
  Harness harness(device, {.on_fault = [&](const std::string& fault) {
                    log(LogLevel::error, fault);
                    ++faults;
                  }});
  harness.add_pipeline(toys(), kToySamples, {{"toy", {{"state", true}, {"faults_at", 5}}}},
                       {.lanes = 2, .max_batch = 1});
  const auto source = harness.attach("a");
  for (int k = 0; k < 5; ++k) feed_sum(*source, 1);
  bool is_right = eventually([&] { return source->stats().processed == 5; });
  for (int k = 0; k < 5; ++k) feed_sum(*source, 1);
  is_right = is_right && eventually([&] { return faults > 0; }) && harness.runtime().drain(60s);
  const SourceStats stats = source->stats();
  is_right = is_right && faults == 1 && !harness.runtime().trouble().empty() &&
             stats.processed + total_dropped(stats) == 10 && total_dropped(stats) > 0 &&
             harness.records("toy").size() == stats.processed;
  std::_Exit(is_right ? 0 : 1);
}

using FaultDeathTest = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(FaultDeathTest);

TEST_P(FaultDeathTest, AKernelFaultIsNamedAndItsItemsAreCounted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_into_a_fault(device), ::testing::ExitedWithCode(0),
              device->is_gpu() ? "cuda:0: CUDA failed while" : "cpu: .*a planted fault");
}

}  // namespace
}  // namespace penstock::test
