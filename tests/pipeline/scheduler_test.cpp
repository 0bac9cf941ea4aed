// Order, state and the ledger, under every setting of the scheduler and with stages slowed at
// random.

#include <algorithm>
#include <random>
#include <thread>

#include "pipeline/api/log.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using Scheduling = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(Scheduling);

struct Sweep {
  std::uint32_t lanes;
  std::uint32_t max_batch;
  std::uint32_t sources;
  Overflow overflow;
  int seed;
  bool starts_full = false;  ///< No job runs until the rings hold every item.
};

constexpr std::uint32_t kItems = 120;

std::uint32_t sum_for(std::uint32_t source, std::uint64_t seq) {
  return static_cast<std::uint32_t>(source * 100'003 + seq * seq);
}

void produce(Attachment& source, std::uint32_t index, int seed) {
  std::minstd_rand random(seed * 100 + index + 1);
  for (std::uint32_t seq = 0; seq < kItems; ++seq) {
    EXPECT_TRUE(feed_sum(source, sum_for(index, seq), 1 + seq % 64));
    const SourceStats now = source.stats();
    EXPECT_EQ(now.received, now.processed + total_dropped(now) + now.in_flight);
    if (random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
  }
}

/// The graph branches: `first` feeds `second`, and `side` reads the source beside them.
void check_records(const Harness& harness, std::uint32_t index, const SourceStats& stats) {
  const std::string name = std::to_string(index);
  const auto side = harness.records("side", name);
  const auto second = harness.records("second", name);
  const auto tally = harness.records("tally", name);
  ASSERT_EQ(side.size(), stats.processed);
  ASSERT_EQ(second.size(), stats.processed);
  ASSERT_EQ(tally.size(), stats.processed + 1);
  std::uint32_t side_hash = 0;
  std::uint32_t second_hash = 0;
  std::int64_t total = 0;
  for (std::size_t k = 0; k < side.size(); ++k) {
    const std::uint64_t seq = side[k].seq;
    ASSERT_TRUE(k == 0 || seq > side[k - 1].seq) << "out of order at " << seq;
    ASSERT_EQ(second[k].seq, seq);
    const std::uint32_t sum = sum_for(index, seq);
    side_hash = toy_hash(side_hash, sum + 1);
    second_hash = toy_hash(second_hash, sum + 2);
    total += 2 * sum + 3;
    ASSERT_EQ(value_of(side[k]), sum + 1);
    ASSERT_EQ(value_of(side[k], "hash"), side_hash) << "state is spoiled at " << seq;
    ASSERT_EQ(value_of(second[k], "hash"), second_hash) << "state is spoiled at " << seq;
    ASSERT_EQ(tally[k].data()["value"].integer(), total);
    ASSERT_EQ(side[k].data()["after_gap"].boolean(), k > 0 && seq != side[k - 1].seq + 1);
  }
  EXPECT_EQ(tally.back().data()["total"].integer(), total);
}

/// Records and gaps together must cover every sample once, in order.
void check_gaps(const Harness& harness, std::uint32_t index) {
  std::vector<std::int64_t> positions{0};
  for (std::uint32_t seq = 0; seq < kItems; ++seq)
    positions.push_back(positions.back() + 1 + seq % 64);
  std::int64_t covered = 0;
  for (const Kept& record : harness.records("", std::to_string(index))) {
    if (record.stage == "side") {
      ASSERT_EQ(covered, positions[record.seq]);
      covered = positions[record.seq + 1];
    } else if (record.data()["event"].text() == "gap") {
      ASSERT_EQ(record.data()["at"].integer(), covered);
      covered += record.data()["missing"].integer();
    }
  }
  EXPECT_EQ(covered, positions.back());
}

struct Outcome {
  std::uint64_t drops = 0;
  std::uint64_t steals = 0;
};

void run(const std::shared_ptr<Device>& device, const Sweep& sweep, Outcome& outcome) {
  Harness harness(device);
  const auto slowed = [&](bool state, int salt) {
    return Setting::Table{{"state", state}, {"jitter_us", 300}, {"seed", sweep.seed * 3 + salt}};
  };
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples,
                                            {{"toy_tensor", slowed(false, 0), "first"},
                                             {"toy", slowed(true, 1), "second"},
                                             {"toy", slowed(true, 2), "side", {"source"}},
                                             {"tally", {}, "tally", {"second", "side"}}},
                                            {.lanes = sweep.lanes, .max_batch = sweep.max_batch});
  const std::uint64_t captures = pipeline.stats().graph_captures;
  std::vector<std::shared_ptr<Attachment>> sources;
  pipeline.set_paused(sweep.starts_full);
  {
    std::vector<std::jthread> producers;
    for (std::uint32_t index = 0; index < sweep.sources; ++index) {
      sources.push_back(harness.attach(
          std::to_string(index),
          {.ring_slots = sweep.starts_full ? kItems : 5, .overflow = sweep.overflow}));
      producers.emplace_back(produce, std::ref(*sources.back()), index, sweep.seed);
    }
  }
  pipeline.set_paused(false);
  harness.drain();
  for (std::uint32_t index = 0; index < sweep.sources; ++index) {
    const SourceStats stats = sources[index]->stats();
    EXPECT_EQ(stats.received, kItems);
    EXPECT_EQ(stats.in_flight, 0);
    EXPECT_EQ(stats.received, stats.processed + total_dropped(stats));
    outcome.drops += total_dropped(stats);
    check_records(harness, index, stats);
    check_gaps(harness, index);
  }
  EXPECT_EQ(pipeline.stats().graph_captures, captures);
  outcome.steals += pipeline.stats().steals;
}

TEST_P(Scheduling, KeepsOrderStateAndCountUnderEachPolicy) {
  int seed = 0;
  for (const Overflow overflow : {Overflow::block, Overflow::drop_oldest, Overflow::drop_newest}) {
    Outcome outcome;
    for (const std::uint32_t lanes : {1, 2, 8}) {
      for (const std::uint32_t max_batch : {1, 32}) {
        for (const std::uint32_t sources : {1, 5}) {
          SCOPED_TRACE(concat("seed ", ++seed, ", lanes ", lanes, ", batch ", max_batch,
                              ", sources ", sources));
          run(device, {lanes, max_batch, sources, overflow, seed}, outcome);
          if (HasFailure()) return;
        }
      }
    }
    EXPECT_EQ(outcome.drops > 0, overflow != Overflow::block);
    EXPECT_GT(outcome.steals, 0);
  }
}

/// Many large jobs end together, so the delivery thread takes help.
TEST_P(Scheduling, KeepsThemWhenHelpersMakeTheRecords) {
  Outcome outcome;
  run(device, {8, 128, 60, Overflow::block, 1, true}, outcome);
}

/// On a GPU this is fast enough to wake the submitter's thread. The longer sources' last jobs are
/// split, which puts it to sleep again.
TEST_P(Scheduling, KeepsStateUnderAFloodOfTinyJobs) {
  constexpr std::uint32_t kSources = 64;
  constexpr std::uint32_t kEach = 200;
  Harness harness(device);
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy", {{"state", true}}}},
                                            {.lanes = kMaxLanes, .max_batch = 1});
  pipeline.set_paused(true);
  const auto length = [](std::uint32_t index) { return index % 16 == 0 ? 2 * kEach : kEach; };
  for (std::uint32_t index = 0; index < kSources; ++index) {
    const auto source = harness.attach(std::to_string(index), {.ring_slots = length(index)});
    for (std::uint32_t seq = 0; seq < length(index); ++seq) feed_sum(*source, sum_for(index, seq));
  }
  harness.drain();
  for (std::uint32_t index = 0; index < kSources; ++index) {
    const auto records = harness.records("toy", std::to_string(index));
    ASSERT_EQ(records.size(), length(index));
    std::uint32_t hash = 0;
    for (std::uint32_t seq = 0; seq < length(index); ++seq) {
      hash = toy_hash(hash, sum_for(index, seq) + 1);
      ASSERT_EQ(value_of(records[seq], "hash"), hash) << "source " << index << " at " << seq;
    }
  }
}

TEST_P(Scheduling, WorksAtEachStatedLimit) {
  struct Case {
    std::size_t stages = 1;
    std::uint32_t lanes = 2;
    std::uint32_t max_batch = 1;
    std::uint32_t block = 1;
    std::uint32_t channels = 1;
    std::uint32_t items = 8;
  };
  for (const Case& each : {Case{.stages = kMaxStages, .block = kMaxBlock},
                           Case{.lanes = kMaxLanes, .items = 4 * kMaxLanes},
                           Case{.max_batch = kMaxBatch, .items = 2 * kMaxBatch + 1},
                           Case{.max_batch = kMaxBatch, .channels = kMaxChannels}}) {
    SCOPED_TRACE(concat(each.stages, " stages, ", each.lanes, " lanes, ", each.items, " items"));
    std::vector<StageEntry> stages;
    stages.reserve(each.stages);
    for (std::size_t k = 1; k <= each.stages; ++k) {
      stages.push_back({"toy", {{"state", true}, {"jitter_us", 100}}, std::to_string(k)});
    }
    Harness harness(device);
    Pipeline& pipeline =
        harness.add_pipeline(toys(), {.kind = Kind::samples, .block = each.block}, stages,
                             {.lanes = each.lanes, .max_batch = each.max_batch});
    pipeline.set_paused(true);
    const auto source = harness.attach("a", {.ring_slots = each.items});
    const std::vector<std::uint32_t> ones(std::size_t{each.block} * each.channels, 1);
    const auto value = static_cast<std::uint32_t>(ones.size() + each.stages);
    std::uint32_t hash = 0;
    for (std::uint32_t k = 0; k < each.items; ++k) {
      Harness::feed(*source, std::as_bytes(std::span(ones)),
                    BlockFormat{.rate_hz = 1000, .channels = each.channels},
                    {.length = each.block});
      hash = toy_hash(hash, value);
    }
    harness.drain();
    const auto records = harness.records(stages.back().name);
    ASSERT_EQ(records.size(), each.items);
    EXPECT_EQ(value_of(records.back(), "hash"), hash);
  }
}

TEST_P(Scheduling, BatchesWhatIsReadyInTurnAcrossSources) {
  Harness harness(device);
  Pipeline& pipeline =
      harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.lanes = 1, .max_batch = 32});
  pipeline.set_paused(true);
  const auto flood = harness.attach("flood", {.ring_slots = 630});
  const auto quiet = harness.attach("quiet");
  for (int k = 0; k < 630; ++k) feed_sum(*flood, 0);
  for (int k = 0; k < 10; ++k) feed_sum(*quiet, 0);
  // A job passes over a ring that is locked, as it is to report on its source or to detach it...
  ASSERT_TRUE(eventually([&] { return harness.records("health").size() == 2; }));
  // ...and over one that became ready during that round. This waits for the dispatcher's next.
  harness.runtime().remove_pipeline(
      harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.name = "passing"}));
  pipeline.set_paused(false);
  EXPECT_TRUE(eventually([&] { return harness.records("toy").size() == 640; }));
  harness.drain();
  const auto records = harness.records("toy");
  ASSERT_EQ(records.size(), 640);
  EXPECT_EQ(std::count_if(records.begin(), records.begin() + 32,
                          [](const Kept& record) { return record.source == "quiet"; }),
            10);
  EXPECT_LE(pipeline.stats().graph_launches, 22);
}

TEST_P(Scheduling, ASlowJobHoldsBackNoOtherSource) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy", {{"state", true}}}},
                       {.lanes = 2, .max_batch = 1});
  const Setting slowly = Setting::Table{{"toy", Setting::Table{{"delay_us", 1'000'000}}}};
  const auto slow = harness.attach("slow", {.overrides = slowly});
  const auto quick = harness.attach("quick");
  feed_sum(*slow, 0);
  for (int k = 0; k < 50; ++k) feed_sum(*quick, 0);
  harness.drain();
  EXPECT_EQ(harness.records("toy").back().source, "slow");
}

TEST_P(Scheduling, AFloodAtAnyPriorityStarvesNoOtherPipeline) {
  for (const Priority flooded : {Priority::low, Priority::high}) {
    Harness harness(device);
    const std::vector<StageEntry> stages{{"toy", {{"delay_us", 200}}}};
    harness.add_pipeline(toys(), kToySamples, stages, {.name = "a", .priority = flooded});
    const auto flood = harness.attach("flood");
    harness.add_pipeline(toys(), kToySamples, stages, {.name = "b"});
    const auto other = harness.attach("other");
    const std::jthread flooder([&] {
      while (feed_sum(*flood, 0)) {
      }
    });
    EXPECT_TRUE(eventually([&] { return flood->stats().processed > 0; }));
    for (int k = 0; k < 100; ++k) feed_sum(*other, 0);
    EXPECT_TRUE(eventually([&] { return other->stats().processed == 100; }));
    flood->close();
  }
}

TEST_P(Scheduling, PauseHoldsFilesDropsLiveInputAndSparesOtherPipelines) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.name = "other"});
  const auto other = harness.attach("other");
  Pipeline& pipeline = harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  const auto file = harness.attach("file");
  const auto live = harness.attach("live");
  live->set_live();
  pipeline.set_paused(true);
  for (int k = 0; k < 10; ++k) {
    for (const auto& source : {file, live, other}) feed_sum(*source, 0);
  }
  EXPECT_TRUE(eventually([&] { return other->stats().processed == 10; }));
  EXPECT_EQ(file->stats().in_flight, 10);
  EXPECT_EQ(live->stats().dropped.at(static_cast<std::size_t>(DropReason::paused)), 10);

  pipeline.set_paused(false);
  feed_sum(*live, 0);
  EXPECT_TRUE(eventually([&] { return file->stats().processed == 10; }));
  harness.drain();
  ASSERT_EQ(harness.records("toy", "live").size(), 1);
  EXPECT_EQ(harness.records("toy", "live")[0].seq, 10);
}

}  // namespace
}  // namespace penstock::test
