// Sinks and pipelines that come and go while items flow, and what a sink may ask of a source.

#include <numeric>
#include <thread>

#include "pipeline/api/log.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;

using Changes = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(Changes);

SinkOptions reading_toy() {
  return {.name = "tested", .inputs = {{"p", "toy"}}};
}

std::uint64_t dropped_for(const Attachment& source, DropReason reason) {
  return source.stats().dropped.at(static_cast<std::size_t>(reason));
}

/// Keeps the packets' `pts`, and announces how many there were when their source ends.
class PacketSink final : public Sink, public TakesPackets {
 public:
  explicit PacketSink(std::vector<std::int64_t>& seen) : seen_(seen) {}

  std::size_t write(std::span<const Record> records) override { return records.size(); }
  void open(SinkHost& host) override { host_ = &host; }
  void take_packet(const SourceInfo& /*source*/,
                   const std::shared_ptr<const Packet>& packet) override {
    seen_.push_back(packet->pts_ns);
  }
  void end_source(const SourceInfo& source) override {
    if (std::exchange(announced_, true)) return;
    DataWriter data;
    data.open_table();
    data.add("packets", seen_.size());
    data.close();
    host_->announce(source, *data.begin());
  }

 private:
  std::vector<std::int64_t>& seen_;
  SinkHost* host_ = nullptr;
  bool announced_ = false;
};

class EndCounter final : public Sink {
 public:
  explicit EndCounter(std::atomic<int>& ends) : ends_(ends) {}

  std::size_t write(std::span<const Record> records) override { return records.size(); }
  void end_source(const SourceInfo& /*source*/) override { ++ends_; }

 private:
  std::atomic<int>& ends_;
};

TEST_P(Changes, SinksThatReplaceEachOtherWriteEachRecordOnceAndInOrder) {
  constexpr std::uint64_t kItems = 3000;
  std::vector<std::uint64_t> written;  // With no lock: no two of the sinks may run at once.
  Harness harness(device);
  int sinks = 0;
  // Every other one has a new name.
  const auto replace = [&] {
    SinkOptions options = reading_toy();
    const std::string old_name = std::to_string(sinks / 2);
    options.name = std::to_string(++sinks / 2);
    auto sink =
        std::make_unique<LambdaSink>([&](const Record& each) { written.push_back(each.seq); });
    harness.runtime().change_sinks(
        {.remove = {old_name}, .install = {harness.runtime().open_sink(options, std::move(sink))}});
  };
  replace();
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.lanes = 3, .max_batch = 4});
  const auto source = harness.attach("a");
  for (std::uint64_t k = 0; k < kItems; ++k) {
    feed_sum(*source, 0);
    if (k % 100 == 0) replace();
  }
  harness.drain();
  std::vector<std::uint64_t> expected(kItems);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(written, expected);
  const std::vector<SinkStats> present = harness.runtime().sink_stats();
  ASSERT_EQ(present.size(), 2);
  EXPECT_EQ(harness.runtime().former_sinks().written + present[1].written, kItems);
}

TEST_P(Changes, ASinkGetsWhatItIsRoutedUntilItIsRemoved) {
  std::vector<std::string> written;
  Harness harness(device);
  harness.runtime().add_sink(reading_toy(), std::make_unique<LambdaSink>([&](const Record& each) {
                               written.emplace_back(each.stage);
                             }));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}, {"tally"}});
  const auto source = harness.attach("a");
  std::size_t fed = 0;
  const auto feed_one = [&] {
    feed_sum(*source, 0);
    ++fed;
    EXPECT_TRUE(eventually([&] { return harness.records("tally").size() == fed; }));
  };
  feed_one();
  harness.runtime().change_sinks({.reroute = {{.name = "tested", .inputs = {{"p", "tally"}}}}});
  feed_one();
  harness.runtime().remove_sink("tested");
  feed_one();
  harness.drain();
  EXPECT_EQ(written, (std::vector<std::string>{"toy", "tally"}));
}

TEST_P(Changes, SourcesEndForASinkThatTurnsToAnotherPipelineButNotForOneThatIsRemoved) {
  std::atomic<int> turned{0};
  std::atomic<int> removed{0};
  Harness harness(device);
  Runtime& runtime = harness.runtime();
  runtime.add_sink(reading_toy(), std::make_unique<EndCounter>(turned));
  runtime.add_sink({.name = "old", .inputs = {{"p", "toy"}}},
                   std::make_unique<EndCounter>(removed));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  const auto source = harness.attach("a");
  feed_sum(*source, 0);
  EXPECT_TRUE(eventually([&] { return source->stats().processed == 1; }));
  runtime.change_sinks(
      {.remove = {"old"}, .reroute = {{.name = "tested", .inputs = {{"other", "toy"}}}}});
  EXPECT_TRUE(eventually([&] { return turned == 1; }));
  harness.drain();
  EXPECT_EQ(turned, 1);
  EXPECT_EQ(removed, 0);
}

TEST_P(Changes, AStuckWatcherHoldsNothingBack) {
  constexpr std::uint64_t kItems = 500;
  std::atomic<bool> is_stuck{true};
  std::atomic<std::uint64_t> seen{0};
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  harness.runtime().add_sink({.name = "kept-p", .queue_bytes = 8192, .is_watcher = true},
                             std::make_unique<LambdaSink>([&](const Record&) {
                               ++seen;
                               is_stuck.wait(true);
                             }));
  const auto file = harness.attach("file", {.ring_slots = kItems});
  for (std::uint64_t k = 0; k < kItems; ++k) feed_sum(*file, 0);
  EXPECT_TRUE(eventually([&] { return seen == 1 && harness.records("toy").size() == kItems; }));
  EXPECT_EQ(harness.runtime().sink_stats().size(), 1);
  is_stuck = false;
  is_stuck.notify_all();
  harness.drain();
}

TEST_P(Changes, PipelinesComeAndGoBesideOneThatLosesNothing) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy", {{"state", true}}}});
  const auto steady = harness.attach("steady");
  std::jthread feeder([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      feed_sum(*steady, 1);
      std::this_thread::sleep_for(200us);
    }
  });
  for (int round = 0; round < 10; ++round) {
    Pipeline& passing = harness.add_pipeline(toys(), kToySamples, {{"toy", {{"jitter_us", 200}}}},
                                             {.name = "passing", .lanes = 2, .max_batch = 2});
    const auto source = harness.attach("brief");
    passing.set_paused(round % 2 == 0);
    for (int k = 0; k < 20; ++k) feed_sum(*source, 0);
    harness.runtime().remove_pipeline(passing);
    const SourceStats stats = source->stats();
    EXPECT_EQ(stats.received, 20);
    EXPECT_EQ(stats.processed + dropped_for(*source, DropReason::shutdown), 20);
  }
  feeder = {};
  harness.drain();
  EXPECT_EQ(harness.records("toy", "steady").size(), steady->stats().received);
  EXPECT_EQ(total_dropped(steady->stats()), 0);
}

TEST_P(Changes, ASinkThatIsBehindWritesWholeRecordsOfAPipelineThatHasGone) {
  const std::vector<SinkChange> changes{
      {}, {.remove = {"tested"}}, {.reroute = {{.name = "tested", .inputs = {{"other", "toy"}}}}}};
  for (const SinkChange& change : changes) {
    std::atomic<bool> is_stuck{true};
    std::vector<std::string> written;
    Harness harness(device);
    harness.runtime().add_sink(reading_toy(), std::make_unique<LambdaSink>([&](const Record& each) {
                                 is_stuck.wait(true);
                                 written.push_back(concat(each.source->name, '.', each.stage));
                               }));
    Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}});
    auto source = harness.attach("a");
    for (int k = 0; k < 5; ++k) feed_sum(*source, 0);
    EXPECT_TRUE(eventually([&] { return source->stats().processed == 5; }));
    const std::weak_ptr<Attachment> gone = std::exchange(source, nullptr);
    harness.runtime().change_sinks(change);
    harness.runtime().remove_pipeline(pipeline);
    EXPECT_TRUE(eventually([&] { return harness.records("health").size() == 2; }));
    EXPECT_FALSE(gone.expired());
    is_stuck = false;
    is_stuck.notify_all();
    EXPECT_TRUE(eventually([&] { return gone.expired(); }));
    harness.drain();
    EXPECT_EQ(written, std::vector<std::string>(5, "a.toy"));
  }
}

TEST_P(Changes, ADiscardedSourceRetiresDuringAPause) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}).set_paused(true);
  const auto source = harness.attach("a");
  for (int k = 0; k < 5; ++k) feed_sum(*source, 0);
  source->detach(SourceState::ended, "removed");
  source->discard();
  EXPECT_TRUE(eventually([&] { return source->is_retired(); }));
  EXPECT_EQ(dropped_for(*source, DropReason::shutdown), 5);
}

TEST_P(Changes, FramesGivenUpBeforeTheRingAreCountedAndBecomeAGap) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}});
  const auto source = harness.attach("a");
  feed_sum(*source, 0, 4);
  source->media().drop(DropReason::decoder, 3);
  feed_sum(*source, 0, 4);
  harness.drain();
  EXPECT_EQ(source->stats().received, 5);
  EXPECT_EQ(dropped_for(*source, DropReason::decoder), 3);
  EXPECT_EQ(harness.records("toy").back().seq, 4);
  const Kept gap = harness.records(kHealthStage).at(1);
  EXPECT_EQ(value_of(gap, "at"), 1);
  EXPECT_EQ(value_of(gap, "missing"), 3);
}

TEST_P(Changes, ASnapshotIsTheNextFrameWithItsRecords) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}});
  const auto source = harness.attach("a");
  const auto wanted = source->snapshot();
  feed_sum(*source, 41, 4);
  const Snapshot& snapshot = wanted.get();
  ASSERT_TRUE(snapshot.frame);
  const auto* words = reinterpret_cast<const std::uint32_t*>(snapshot.frame->item.data);
  EXPECT_EQ(std::accumulate(words, words + 4, 0U), 41);
  ASSERT_FALSE(snapshot.records.empty());
  EXPECT_EQ((*snapshot.records.begin()).key(), "toy");

  const auto too_late = source->snapshot();
  harness.drain();
  EXPECT_FALSE(too_late.get().frame);
}

TEST_P(Changes, ASinkTakesPacketsAndAnnouncesAfterTheSourceHasEnded) {
  std::vector<std::int64_t> seen;
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {});
  const auto source = harness.attach("a");
  EXPECT_FALSE(source->media().wants_packets());
  harness.runtime().add_sink({.name = "recorder"}, std::make_unique<PacketSink>(seen));
  EXPECT_TRUE(source->media().wants_packets());
  for (const std::int64_t pts_ns : {7, 9}) {
    source->media().tap(std::make_shared<Packet>(Packet{.pts_ns = pts_ns}));
    feed_sum(*source, 0, 4, pts_ns);
  }
  harness.drain();
  EXPECT_EQ(seen, (std::vector<std::int64_t>{7, 9}));
  EXPECT_EQ(value_of(harness.records(kHealthStage).back(), "packets"), 2);
}

}  // namespace
}  // namespace penstock::test
