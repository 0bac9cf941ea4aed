#include "plugins/sources/block_writer.hpp"

#include <gtest/gtest.h>

#include <random>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/audio/gap_finder.hpp"
#include "tests/plugins/fake_ingest.hpp"

namespace penstock {
namespace {

TEST(BlockWriter, KeepsEveryByteInItsPlaceHoweverTheStreamIsCut) {
  constexpr BlockFormat kFormat{.rate_hz = 1000, .channels = 3, .samples = SampleFormat::i16le};
  constexpr std::size_t kSampleBytes = 6;
  const auto byte_at = [](std::size_t offset) { return static_cast<std::byte>(offset % 251); };
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    FakeIngest ingest;
    ingest.block_samples = 1 + seed % 20;
    std::size_t committed = 0;
    ingest.on_commit = [&](const FakeIngest::Commit& commit) {
      const Item& item = commit.item;
      EXPECT_TRUE(commit.in_slot && !commit.restarted);
      EXPECT_LE(item.length, ingest.block_samples);
      EXPECT_EQ(item.bytes, item.length * kSampleBytes);
      EXPECT_EQ(item.pts_ns, item.position * 1'000'000);
      for (std::size_t i = 0; i < item.bytes; ++i) {
        EXPECT_EQ(item.data[i], byte_at(item.position * kSampleBytes + i)) << seed;
      }
      committed += item.bytes;
      return true;
    };
    Timeline timeline(Setting::Table{{"realtime", false}});
    BlockWriter blocks(ingest, timeline, kFormat, {});
    blocks.set_slack(50);

    std::size_t offset = 0;
    std::size_t appended = 0;
    for (int step = 0; step < 200; ++step) {
      std::vector<std::byte> aside(1 + random() % 50);
      const std::span bytes = step % 3 == 0 ? aside : blocks.place(0).first(aside.size());
      for (std::byte& byte : bytes) byte = byte_at(offset++);
      blocks.append(bytes);
      appended += bytes.size();
      if (random() % 10 == 0) blocks.flush();
      if (appended % kSampleBytes == 0 && random() % 2 == 0) {
        blocks.skip(7);
        offset += 7 * kSampleBytes;
      }
    }
    blocks.flush();
    EXPECT_EQ(committed + appended % kSampleBytes, appended);
  }
}

TEST(GapFinder, TellsLossFromRoundingDriftAndJitter) {
  struct Case {
    const char* what;
    std::vector<double> stamps_ms;  ///< Of buffers of 10 ms at 8 kHz. A negative one is missing.
    GapFinder::Verdict last;
  };
  const std::vector<Case> cases{
      {"exact", {500, 510, 520}, {}},
      {"one lost", {500, 510, 530}, {.missing = 80}},
      {"one lost behind one with no stamp", {500, -1, 530}, {.missing = 80}},
      {"rounded", {0, 11, 20, 31}, {}},
      {"a slow clock", {0, 12, 24, 36, 48, 60, 72}, {}},
      {"bursts", {0, 1, 2, 30}, {}},
      {"a loss among bursts", {0, 1, 2, 112}, {.missing = 800}},
      {"back to the start", {5000, 5010, 0}, {.restarts = true}},
      {"a day on", {0, 10, 86'400'000}, {.restarts = true}},
  };
  for (const Case& each : cases) {
    GapFinder finder(8000);
    GapFinder::Verdict verdict;
    for (const double stamp_ms : each.stamps_ms) {
      EXPECT_EQ(verdict, GapFinder::Verdict{}) << each.what;
      verdict = finder.next(stamp_ms < 0 ? std::nullopt : std::optional(to_ns(stamp_ms / 1e3)), 80);
    }
    EXPECT_EQ(verdict, each.last) << each.what;
  }
}

TEST(GapFinder, FindsOneLostSampleWhereRoundingCannotExplainIt) {
  for (const double rate_hz : {1000.0, 441.0}) {
    GapFinder finder(rate_hz);
    std::uint64_t missing = 0;
    for (int sample = 0; sample <= 1000; ++sample) {
      if (sample % 10 == 9) continue;
      const double stamp_ms = std::round(sample * 1e3 / rate_hz);
      missing += finder.next(to_ns(stamp_ms / 1e3), 1).missing;
    }
    EXPECT_EQ(missing, 100) << rate_hz;
  }
}

}  // namespace
}  // namespace penstock
