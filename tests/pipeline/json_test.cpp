// Sinks that want JSON: their shared pages, and the pool that encodes ahead of them.

#include <map>

#include "pipeline/api/record_json.hpp"
#include "pipeline/deliver/encoder_pool.hpp"
#include "tests/pipeline/toys.hpp"

namespace penstock::test {
namespace {

std::string line_of(Record record) {
  record.json_line = {};
  std::string line;
  append_json(line, record);
  return line + '\n';
}

/// What a sink was given. It is read once the runtime has drained.
struct Seen {
  std::atomic<bool> is_stuck{false};
  std::map<std::string, std::vector<std::uint64_t>> seqs;  ///< By source.
  std::size_t wrong_lines = 0;
};

std::unique_ptr<Sink> json_sink(Seen& seen) {
  auto sink = std::make_unique<LambdaSink>([&seen](const Record& record) {
    seen.is_stuck.wait(true);
    seen.seqs[record.source->name].push_back(record.seq);
    if (record.json_line != line_of(record)) ++seen.wrong_lines;
  });
  sink->takes_json = true;
  return sink;
}

std::vector<std::uint64_t> multiples_below(std::uint64_t end, std::uint64_t step) {
  std::vector<std::uint64_t> all;
  for (std::uint64_t each = 0; each < end; each += step) all.push_back(each);
  return all;
}

TEST(JsonSinks, EachGetsItsOwnRecordsInOrderHoweverFarBehind) {
  constexpr std::uint64_t kItems = 4000;
  std::array<Seen, 4> seen;
  std::atomic<std::size_t> unasked_lines{0};
  Harness harness(open_cpu_device());
  for (std::uint64_t index = 0; index < seen.size(); ++index) {
    seen.at(index).is_stuck = index % 2 == 0;
    harness.runtime().add_sink(
        {.name = std::to_string(index),
         .inputs = {{"p", "toy"}},
         .accept = [index](const Record& record) { return record.seq % (index + 1) == 0; }},
        json_sink(seen.at(index)));
  }
  harness.runtime().add_sink({.name = "plain", .inputs = {{"p", "toy"}}},
                             std::make_unique<LambdaSink>([&](const Record& record) {
                               if (!record.json_line.empty()) ++unasked_lines;
                             }));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}});
  const std::vector sources{harness.attach("a"), harness.attach("b")};
  for (std::uint32_t k = 0; k < 2 * kItems; ++k) feed_sum(*sources[k % 2], k);
  for (Seen& each : seen) {
    each.is_stuck = false;
    each.is_stuck.notify_all();
  }
  harness.drain();
  for (std::uint64_t index = 0; index < seen.size(); ++index) {
    EXPECT_EQ(seen.at(index).wrong_lines, 0);
    EXPECT_EQ(seen.at(index).seqs["a"], multiples_below(kItems, index + 1));
    EXPECT_EQ(seen.at(index).seqs["b"], multiples_below(kItems, index + 1));
  }
  EXPECT_EQ(unasked_lines, 0);
}

TEST(JsonSinks, AStuckOneHoldsBackFilesAndDropsOnlyItsOwnLiveRecords) {
  constexpr std::uint64_t kItems = 500;
  Seen stuck{true};
  Seen other;
  Harness harness(open_cpu_device());
  harness.runtime().add_sink({.name = "stuck", .inputs = {{"p", "toy"}}, .queue_bytes = 8192},
                             json_sink(stuck));
  harness.runtime().add_sink({.name = "other", .inputs = {{"p", "toy"}}}, json_sink(other));
  harness.add_pipeline(toys(), kToySamples, {{"toy"}}, {.lanes = 2, .max_batch = 2});
  const auto file = harness.attach("file", {.ring_slots = kItems});
  const auto live = harness.attach("live", {.ring_slots = kItems});
  live->set_live();
  for (std::uint64_t k = 0; k < kItems; ++k) {
    for (const auto& source : {file, live}) feed_sum(*source, 0);
  }
  EXPECT_TRUE(eventually([&] { return live->stats().processed == kItems; }));
  EXPECT_LT(file->stats().processed, kItems);
  stuck.is_stuck = false;
  stuck.is_stuck.notify_all();
  harness.drain();
  const SinkStats stats = harness.runtime().sink_stats().front();
  EXPECT_GT(stats.dropped, 0);
  EXPECT_EQ(stats.dropped + stuck.seqs["live"].size(), kItems);
  EXPECT_EQ(stuck.seqs["file"], multiples_below(kItems, 1));
  EXPECT_EQ(other.seqs["live"], multiples_below(kItems, 1));
  EXPECT_EQ(stuck.wrong_lines + other.wrong_lines, 0);
}

/// Some records are larger than a page, and some escape to more than a page's first sheet of text.
TEST(RecordPages, TwoBatchesGetTheVerySameLines) {
  const SourceInfo source{.name = "a"};
  std::vector batches(2, RecordBatch(1 << 20));
  {
    RecordPages pages;
    RecordBatch staged(1 << 20);
    for (std::uint64_t seq = 0; seq < 3000; ++seq) {
      DataWriter data;
      data.push(std::string(seq % 500 == 7 ? 70'000 : seq % 300, '\1'));
      RecordPage& page = pages.page_for(3, data.size());
      const Value copy = page.add((*data.begin()).bytes());
      for (RecordBatch& batch : batches) {
        staged.add({.source = &source, .seq = seq, .data = copy}, page);
        batch.take(staged);
        staged.clear();
      }
    }
  }
  EncoderPool pool;
  const auto encode = [&pool](RecordBatch& batch) {
    BatchEncoder encoder(pool, batch);
    std::uint64_t seq = 0;
    for (auto ready = encoder.next(); !ready.empty(); ready = encoder.next()) {
      for (const Record& record : ready) {
        EXPECT_EQ(record.seq, seq++);
        EXPECT_TRUE(record.json_line == line_of(record)) << record.seq;
      }
    }
    EXPECT_EQ(seq, 3000);
  };
  std::thread first([&] { encode(batches[0]); });
  encode(batches[1]);
  first.join();
  const auto place = [](const Record& record) -> const void* { return record.json_line.data(); };
  EXPECT_TRUE(std::ranges::equal(batches[0].records, batches[1].records, {}, place, place));
}

TEST(RecordPages, OnlyRecordsOfTheSameSinksShareOne) {
  RecordPages pages;
  const Ref<RecordPage> of_both(&pages.page_for(0b11, 100));
  EXPECT_NE(&pages.page_for(0b01, 100), of_both.get());
  EXPECT_EQ(&pages.page_for(0b11, 100), of_both.get());
  for (std::uint64_t readers = 4; readers < 1000; ++readers) pages.page_for(readers, 100);
  EXPECT_EQ(&pages.page_for(1000, 100), &pages.page_for(1001, 100)) << "unless there are too many";
  EXPECT_EQ(&pages.page_for(0b11, 100), of_both.get());
  pages.close_all();
  EXPECT_NE(&pages.page_for(0b11, 100), of_both.get());
}

}  // namespace
}  // namespace penstock::test
