// Items on their way to the device, and results on their way back.

#include "pipeline/api/log.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

using Transfers = OnDevice;
PENSTOCK_ON_BOTH_DEVICES_AND_THREADS(Transfers);

/// A job's launch is sized by its whole pictures alone.
TEST_P(Transfers, MovesTheWholePicturesOfAJobThatIsMostlyDamaged) {
  for (const std::uint32_t words : {1, 100'000}) {
    Harness harness(device);
    Pipeline& pipeline =
        harness.add_pipeline(toys(), kToyVideo, {{"toy"}}, {.lanes = 1, .max_batch = 16});
    const auto source = harness.attach("a", {.ring_slots = 64, .overflow = Overflow::block});
    const auto is_whole = [](std::uint32_t seq) { return seq == 0 || seq % 16 == 11; };
    pipeline.set_paused(true);
    for (std::uint32_t seq = 0; seq < 64; ++seq) feed_sum(*source, seq, words, 0, !is_whole(seq));
    pipeline.set_paused(false);
    harness.drain();
    const auto records = harness.records("toy");
    ASSERT_EQ(records.size(), 64);
    for (std::uint32_t seq = 0, last_whole = 0; seq < 64; ++seq) {
      if (is_whole(seq)) last_whole = seq;
      EXPECT_EQ(value_of(records[seq]), last_whole + 1) << seq;
    }
  }
}

TEST_P(Transfers, MovesItemsOfEverySizeWhole) {
  Harness harness(device);
  const Pipeline& pipeline = harness.add_pipeline(toys(), kToyVideo, {{"toy"}}, {.lanes = 2});
  const auto source = harness.attach("a", {.ring_slots = 16});
  // Gathered, copied, and larger than a whole job may be.
  const std::vector<std::uint32_t> sizes{1, 3, 4097, 32'768, 32'769, 300'001, 5, 8'400'000, 7};
  std::uint64_t bytes = 0;
  for (const std::uint32_t words : sizes) {
    feed_sum(*source, words * 7, words);
    bytes += words * std::uint64_t{4};
  }
  harness.drain();
  const auto records = harness.records("toy");
  ASSERT_EQ(records.size(), sizes.size());
  for (std::size_t k = 0; k < sizes.size(); ++k) EXPECT_EQ(value_of(records[k]), sizes[k] * 7 + 1);
  // Between adjacent items, the padding goes up too.
  EXPECT_NEAR(static_cast<double>(pipeline.stats().uploaded_bytes),
              device->is_gpu() ? static_cast<double>(bytes) : 0, 8 * kMemoryAlign);
  EXPECT_EQ(pipeline.stats().host_copied_bytes, 0);
}

TEST_P(Transfers, MovesALoneItemOfEverySizeWhole) {
  Harness harness(device);
  harness.add_pipeline(toys(), kToyVideo, {{"toy"}});
  const auto source = harness.attach("a");
  // At and around the ends of what a wide gather takes, and of one round of its blocks.
  const std::vector<std::uint32_t> sizes{32'768,  32'769,    131'071,   131'073,
                                         777'600, 4'194'304, 4'194'305, 3};
  for (const std::uint32_t words : sizes) {
    feed_sum(*source, words * 7, words);
    ASSERT_TRUE(eventually([&] { return source->stats().in_flight == 0; }));
  }
  harness.drain();
  const auto records = harness.records("toy");
  ASSERT_EQ(records.size(), sizes.size());
  for (std::size_t k = 0; k < sizes.size(); ++k) EXPECT_EQ(value_of(records[k]), sizes[k] * 7 + 1);
}

TEST_P(Transfers, UploadsStretchesOfAdjacentItems) {
  Harness harness(device);
  Pipeline& pipeline =
      harness.add_pipeline(toys(), kToyVideo, {{"toy"}}, {.lanes = 2, .max_batch = 64});
  pipeline.set_paused(true);
  // Long and short stretches, with padding between the items of one.
  const std::vector<std::uint32_t> counts{70, 3, 20};
  for (const std::uint32_t count : counts) {
    const auto source = harness.attach(std::to_string(count), {.ring_slots = count});
    for (std::uint32_t seq = 0; seq < count; ++seq) feed_sum(*source, count * seq, 4093);
  }
  harness.drain();
  for (const std::uint32_t count : counts) {
    const auto records = harness.records("toy", std::to_string(count));
    ASSERT_EQ(records.size(), count);
    for (const Kept& record : records) ASSERT_EQ(value_of(record), count * record.seq + 1);
  }
}

TEST_P(Transfers, BringsResultsOfEverySizeBack) {
  Harness harness(device);
  // By the write-back kernel, by the copy engine, and by either according to the size of the job.
  Pipeline& pipeline = harness.add_pipeline(
      toys(), kToyVideo,
      {{"toy", {}, "a"}, {"toy", {{"padding", 300'000}}, "b"}, {"toy", {{"padding", 70'000}}, "c"}},
      {.lanes = 1, .max_batch = 8});
  const auto source = harness.attach("a", {.ring_slots = 8});
  std::uint32_t fed = 0;
  for (const std::uint32_t batch : {1, 3, 8, 2}) {
    pipeline.set_paused(true);
    for (std::uint32_t k = 0; k < batch; ++k) feed_sum(*source, 10 * fed++);
    pipeline.set_paused(false);
    ASSERT_TRUE(eventually([&] { return source->stats().processed == fed; }));
  }
  harness.drain();
  const auto records = harness.records("");
  ASSERT_EQ(records.size(), 3 * fed + 2);
  for (const Kept& record : std::span(records).subspan(1, 3 * std::size_t{fed})) {
    EXPECT_EQ(value_of(record), 10 * record.seq + (record.stage[0] - 'a') + 1);
  }
}

}  // namespace
}  // namespace penstock::test
