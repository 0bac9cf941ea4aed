// Slow and failing sinks, and frame handles.

#include <thread>

#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;

using Sinks = OnDevice;
PENSTOCK_ON_BOTH_DEVICES(Sinks);

SinkOptions reading_toy() {
  return {.name = "tested", .inputs = {{"p", "toy"}}};
}

TEST_P(Sinks, AStuckSinkHoldsBackFilesAndDropsForLiveInput) {
  constexpr std::uint64_t kItems = 500;
  std::atomic<bool> is_stuck{true};
  std::atomic<std::uint64_t> of_file{0};
  Harness harness(device);
  SinkOptions options = reading_toy();
  options.queue_bytes = 8192;
  harness.runtime().add_sink(options, std::make_unique<LambdaSink>([&](const Record& record) {
                               is_stuck.wait(true);
                               if (record.source->name == "file") ++of_file;
                             }));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.lanes = 2, .max_batch = 2});
  const auto file = harness.attach("file", {.ring_slots = kItems});
  const auto live = harness.attach("live", {.ring_slots = kItems});
  live->set_live();
  for (std::uint64_t k = 0; k < kItems; ++k) {
    for (const auto& source : {file, live}) feed_sum(*source, 0);
  }
  EXPECT_TRUE(eventually([&] { return harness.records("toy", "live").size() == kItems; }))
      << "the other sink gets all that is live";
  EXPECT_LT(file->stats().processed, kItems);

  is_stuck = false;
  is_stuck.notify_all();
  harness.drain();
  const SinkStats stats = harness.runtime().sink_stats().front();
  EXPECT_EQ(of_file, kItems);
  EXPECT_GT(stats.dropped, 0);
  EXPECT_EQ(stats.written + stats.dropped, 2 * kItems);
  EXPECT_EQ(stats.failed, 0);
}

TEST_P(Sinks, AFileThatOverfillsTheQueueLeavesLiveInputItsHalf) {
  constexpr std::uint64_t kItems = 200;
  std::atomic<bool> is_stuck{true};
  Harness harness(device);
  SinkOptions options = reading_toy();
  options.queue_bytes = 8192;
  harness.runtime().add_sink(
      options, std::make_unique<LambdaSink>([&](const Record&) { is_stuck.wait(true); }));
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.max_batch = kItems});
  const auto file = harness.attach("file", {.ring_slots = kItems});
  const auto live = harness.attach("live", {.ring_slots = kItems});
  live->set_live();
  const auto drops_after = [&](Attachment& source, std::uint64_t items) {
    for (std::uint64_t k = 0; k < items; ++k) feed_sum(source, 0);
    pipeline.set_paused(false);
    EXPECT_TRUE(eventually([&] { return source.stats().in_flight == 0; }));
    return harness.runtime().sink_stats().front().dropped;
  };
  pipeline.set_paused(true);  // So that one job takes all of the file, before the sink holds it.
  EXPECT_EQ(drops_after(*file, kItems), 0);
  EXPECT_EQ(drops_after(*live, 10), 0);
  EXPECT_GT(drops_after(*live, kItems), kItems / 2);
  is_stuck = false;
  is_stuck.notify_all();
}

TEST_P(Sinks, AFailingSinkIsRetriedThenGivenUpOn) {
  enum class Failure : std::uint8_t { twice, always, for_good };
  for (const Failure failure : {Failure::twice, Failure::always, Failure::for_good}) {
    int tries = 0;
    std::vector<std::uint64_t> written;
    Harness harness(device);
    SinkOptions options = reading_toy();
    options.patience = failure == Failure::always ? 100ms : 60s;
    harness.runtime().add_sink(
        options, std::make_unique<LambdaSink>([&](const Record& record) {
          if (record.seq >= 2 && failure == Failure::for_good) {
            throw SinkClosed("a closed pipe");
          }
          if (record.seq >= 2 && (failure == Failure::always || ++tries <= 2)) {
            throw std::runtime_error("a full disk");
          }
          written.push_back(record.seq);
        }));
    harness.add_pipeline(toys(), kToySamples, {{"toy"}});
    const auto source = harness.attach("a");
    for (int k = 0; k < 5; ++k) feed_sum(*source, 0);
    harness.drain();
    const SinkStats stats = harness.runtime().sink_stats().front();
    const bool recovers = failure == Failure::twice;
    const std::vector<std::uint64_t> all{0, 1, 2, 3, 4};
    EXPECT_EQ(written, std::vector(all.begin(), all.begin() + (recovers ? 5 : 2)));
    EXPECT_EQ(stats.failed, recovers ? 0 : 3);
    EXPECT_EQ(stats.up, recovers);
    EXPECT_EQ(stats.closed, failure == Failure::for_good);
    EXPECT_EQ(harness.records("toy").size(), 5);
  }
}

TEST_P(Sinks, FrameHandlesKeepTheirPictureAndAreCapped) {
  Harness harness(device);
  std::vector<Ref<Frame>> held;
  std::atomic<std::uint32_t> seen{0};
  const auto hold = [&](const Record& record) {
    if (record.frame) held.push_back(record.frame);
    ++seen;
  };
  harness.runtime().add_sink(reading_toy(), std::make_unique<LambdaSink>(hold, 3));
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}});
  const auto source = harness.attach("a", {.ring_slots = 100});
  source->set_live();
  const auto feed_up_to = [&](std::uint32_t end) {
    for (std::uint32_t seq = seen; seq < end; ++seq) feed_sum(*source, 1000 + seq);
    EXPECT_TRUE(eventually([&] { return seen == end && harness.runtime().sinks_idle(); }));
  };
  const auto pictures = [&] {
    std::vector<std::uint32_t> words;
    words.reserve(held.size());
    for (const auto& frame : held) {
      words.push_back(*reinterpret_cast<const std::uint32_t*>(frame->item.data));
    }
    return words;
  };
  feed_up_to(100);
  EXPECT_EQ(pictures(), (std::vector<std::uint32_t>{1000, 1001, 1002}));
  held.pop_back();
  feed_up_to(110);
  harness.drain();
  EXPECT_EQ(pictures(), (std::vector<std::uint32_t>{1000, 1001, 1100})) << "past the source's end";
  EXPECT_EQ(held.front()->format.width, 4);
}

TEST_P(Sinks, AFileWaitsForASinkThatWantsFramesAndLosesNone) {
  // While the host stages lag, two parcels of some 50 items each may be on their way.
  constexpr std::uint32_t kItems = 600;
  std::atomic<bool> is_stuck{true};
  std::uint32_t right = 0;
  const Frame* of_toy = nullptr;
  const auto check = [&](const Record& record) {
    is_stuck.wait(true);
    if (!record.frame) return;
    if (record.stage == "toy") {
      of_toy = record.frame.get();
    } else if (record.frame.get() == of_toy &&
               *reinterpret_cast<const std::uint32_t*>(of_toy->item.data) == record.seq) {
      ++right;
    }
  };
  Harness harness(device);
  harness.runtime().add_sink({.name = "tested", .inputs = {{"p", "toy"}, {"p", "tally"}}},
                             std::make_unique<LambdaSink>(check, 4));
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}, {"tally"}}, {.lanes = 2, .max_batch = 2});
  const auto file = harness.attach("file", {.ring_slots = kItems});
  for (std::uint32_t seq = 0; seq < kItems; ++seq) feed_sum(*file, seq);
  EXPECT_TRUE(eventually([&] { return file->stats().processed > 2; }));
  std::this_thread::sleep_for(20ms);  // Time to run ahead, if it were going to.
  EXPECT_LT(file->stats().processed, kItems / 4);
  is_stuck = false;
  is_stuck.notify_all();
  harness.drain();
  EXPECT_EQ(right, kItems);
}

TEST_P(Sinks, ADrainPastItsLimitDropsWhatIsQueuedAndCountsIt) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy", {{"delay_us", 20'000}}}},
                       {.lanes = 1, .max_batch = 1});
  const auto source = harness.attach("a");
  for (int k = 0; k < 60; ++k) feed_sum(*source, 0);
  harness.runtime().drain(100ms);
  harness.drain();
  const SourceStats stats = source->stats();
  const std::uint64_t cut = stats.dropped.at(static_cast<std::size_t>(DropReason::shutdown));
  EXPECT_GT(cut, 0);
  EXPECT_EQ(stats.processed + cut, 60);
  EXPECT_EQ(harness.records("toy").size(), stats.processed);
}

}  // namespace
}  // namespace penstock::test
