// Sources that get new parameters or a new pipeline while they run. A toy's value is its sum
// plus 1.

#include <thread>

#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using Table = Setting::Table;

constexpr std::chrono::minutes kLongEnough{1};

using Handovers = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(Handovers);

std::vector<StageEntry> chain() {
  return {{"toy", {{"state", true}, {"jitter_us", 100}}, "gate"},
          {"toy", {{"when", "gate"}}},
          {"tally", {}, "", {"gate"}}};
}

std::vector<std::uint32_t> values(const Harness& harness, const char* stage, const char* source,
                                  const char* field = "value") {
  std::vector<std::uint32_t> all;
  for (const Kept& record : harness.records(stage, source)) all.push_back(value_of(record, field));
  return all;
}

TEST_P(Handovers, LeaveTheRecordsOfAnUnbrokenRun) {
  constexpr int kChanges = 40;
  // With no bound, the items would grow with the time that a sanitizer adds, and add to it.
  constexpr std::uint32_t kItemsEachStep = 50;
  std::atomic<std::uint32_t> allowed = 0;
  const std::array names{"a", "b", "c"};
  Harness changed(device);
  Pipeline* pipeline = &changed.add_pipeline(toys(), kToySamples, chain(), {.lanes = 4});
  std::vector<std::shared_ptr<Attachment>> sources;
  std::vector<std::jthread> feeders;
  for (const char* name : names) {
    Attachment& source = *sources.emplace_back(changed.attach(name, {.ring_slots = 8}));
    feeders.emplace_back([&source, &allowed](const std::stop_token& stop) {
      for (std::uint32_t k = 0; !stop.stop_requested();) {
        if (k < allowed) {
          feed_sum(source, k++ * 7 / 3);
        } else {
          std::this_thread::yield();
        }
      }
    });
  }
  for (std::uint32_t change = 0; change < kChanges; ++change) {
    const std::uint64_t before = sources[0]->stats().processed;
    allowed += kItemsEachStep;
    ASSERT_TRUE(eventually([&] { return sources[0]->stats().processed > before; }));
    Pipeline* next = pipeline;
    if (change % 2 == 0) {
      next = &changed.add_pipeline(toys(), kToySamples, chain(),
                                   {.lanes = 1 + change % 3, .max_batch = 4});
    }
    ASSERT_TRUE(next->can_adopt_from(*pipeline));
    allowed += kItemsEachStep;
    for (const auto& source : sources) ASSERT_TRUE(next->adopt(*source, {}, kLongEnough));
    if (next != pipeline) changed.runtime().remove_pipeline(*std::exchange(pipeline, next));
  }
  feeders.clear();
  changed.drain();

  Harness unbroken(device);
  unbroken.add_pipeline(toys(), kToySamples, chain());
  for (std::size_t index = 0; index < names.size(); ++index) {
    const SourceStats stats = sources[index]->stats();
    EXPECT_EQ(stats.processed, stats.received);
    const auto source = unbroken.attach(names[index]);
    for (std::uint32_t k = 0; k < stats.received; ++k) feed_sum(*source, k * 7 / 3);
  }
  unbroken.drain();
  for (const char* name : names) {
    for (const char* stage : {"gate", "tally", "health"}) {
      EXPECT_TRUE(changed.records(stage, name) == unbroken.records(stage, name))
          << name << ' ' << stage;
    }
    EXPECT_EQ(changed.records("toy", name).size(), unbroken.records("toy", name).size());
  }
}

TEST_P(Handovers, TakeWhatWaitsInAPausedPipelineThroughTheNewStages) {
  Harness harness(device);
  Pipeline& old = harness.add_pipeline(toys(), kToySamples, {{"toy", {}, "old"}});
  const auto source = harness.attach("a", {.ring_slots = 2});
  old.set_paused(true);
  std::jthread feeder([&] {
    for (std::uint32_t k = 1; k <= 5; ++k) feed_sum(*source, k);
  });
  ASSERT_TRUE(eventually([&] { return source->stats().received == 2; }));
  harness.add_pipeline(toys(), kToySamples, {{"toy", {}, "new"}}).adopt(*source, {}, kLongEnough);
  harness.runtime().remove_pipeline(old);
  feeder.join();
  harness.drain();
  EXPECT_TRUE(harness.records("old").empty());
  EXPECT_EQ(values(harness, "new", "a"), (std::vector<std::uint32_t>{2, 3, 4, 5, 6}));
}

TEST_P(Handovers, FinishAStageThatGoesAndRestartOneThatChanges) {
  Harness harness(device);
  std::atomic<std::int64_t> total = 0;
  harness.runtime().add_sink({.name = "totals", .inputs = {{"p", "gone"}}},
                             std::make_unique<LambdaSink>([&](const Record& record) {
                               total += record.data["total"].integer();
                             }));
  const StageEntry kept{"toy", {{"state", true}}, "kept", {"source"}};
  Pipeline& old = harness.add_pipeline(
      toys(), kToySamples,
      {kept, {"tally", {}, "gone"}, {"toy", {{"state", true}}, "edited", {"source"}}});
  const auto source = harness.attach("a");
  feed_sum(*source, 5);
  ASSERT_TRUE(eventually([&] { return source->stats().processed == 1; }));
  harness
      .add_pipeline(toys(), kToySamples,
                    {{"toy", {{"state", true}, {"seed", 1}}, "edited", {"source"}}, kept})
      .adopt(*source, {}, kLongEnough);
  harness.runtime().remove_pipeline(old);
  feed_sum(*source, 5);
  harness.drain();
  EXPECT_EQ(total, 6);
  const auto edited = values(harness, "edited", "a", "hash");
  const auto carried = values(harness, "kept", "a", "hash");
  ASSERT_EQ(edited.size(), 2);
  ASSERT_EQ(carried.size(), 2);
  EXPECT_EQ(edited[1], edited[0]);
  EXPECT_NE(carried[1], carried[0]);
}

TEST_P(Handovers, ARefusalLeavesTheSourceAsItWas) {
  Harness harness(device);
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}, {"tally"}});
  const auto source = harness.attach("a");
  feed_sum(*source, 1);
  EXPECT_THROW(pipeline.adopt(*source, Table{{"toy", Table{{"refuses", true}}}}, kLongEnough),
               SourceError);
  source->restart();
  feed_sum(*source, 2);
  harness.drain();
  EXPECT_EQ(values(harness, "tally", "a"), (std::vector<std::uint32_t>{2, 5, 0}));
}

using HostStages = OnDevice;
PENSTOCK_ON_BOTH_DEVICES(HostStages);

TEST_P(HostStages, AStuckSourceHoldsUpOnlyItself) {
  constexpr std::uint64_t kItems = 3000;
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}, {"tally"}}, {.lanes = 2, .max_batch = 4});
  tallies_held = true;
  const auto stuck =
      harness.attach("stuck", {.overrides = Table{{"tally", Table{{"waits", true}}}}});
  const auto other = harness.attach("other");
  stuck->set_live();
  for (std::uint64_t k = 0; k < kItems; ++k) {
    feed_sum(*stuck, 1);
    feed_sum(*other, 1);
  }
  EXPECT_TRUE(eventually([&] { return other->stats().processed == kItems; }));
  const SourceStats held = stuck->stats();
  tallies_held = false;
  tallies_held.notify_all();
  EXPECT_EQ(held.processed, 0);
  EXPECT_LT(held.in_flight, 200) << "its backlog has a bound, past which its own ring drops";
  harness.drain();
  const SourceStats stats = stuck->stats();
  EXPECT_EQ(stats.processed + total_dropped(stats), kItems);
  EXPECT_EQ(values(harness, "tally", "stuck", "total").back(), 2 * stats.processed);
}

TEST_P(HostStages, RunWhetherOrNotASinkReadsThem) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}, {"tally"}});
  harness.runtime().remove_sink("kept-p");
  items_tallied = 0;
  const auto source = harness.attach("a");
  for (int k = 0; k < 10; ++k) feed_sum(*source, 1);
  harness.drain();
  EXPECT_EQ(items_tallied, 10);
}

}  // namespace
}  // namespace penstock::test
