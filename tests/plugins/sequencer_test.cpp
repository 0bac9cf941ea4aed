#include "plugins/sources/samples/sequencer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Samples = std::vector<std::uint32_t>;
constexpr std::uint32_t kMissing = 0xffffffff;

/// Writes down what comes out of a sequencer.
class Stream final : private Sequencer::Output {
 public:
  Stream(unsigned counter_bits, bool counts_samples)
      : sequencer({counter_bits, counts_samples, sizeof(std::uint32_t), 1e6}, *this),
        mask_(~std::uint64_t{0} >> (64 - counter_bits)) {}

  /// The samples count up from `first`.
  void send(std::uint64_t counter, std::uint32_t first, std::size_t length) {
    Samples payload(length);
    std::iota(payload.begin(), payload.end(), first);
    const Sequencer::Packet packet{counter & mask_, std::as_bytes(std::span(payload))};
    const bool is_next = sequencer.is_next(packet);
    const std::size_t before = samples.size();
    sequencer.take(packet, now_ns);
    if (is_next) {
      EXPECT_EQ(samples.size(), before + length);
    }
  }

  /// Packets of 4 samples that go by their counter. `version` makes their content differ.
  void send_run(std::uint64_t from, std::uint64_t to, std::uint32_t version = 0) {
    for (; from != to; ++from) send(from, static_cast<std::uint32_t>(from % 1000 + version) * 4, 4);
  }

  std::uint64_t counted(PacketFault fault) const {
    return counts_[static_cast<std::size_t>(fault)];
  }

  /// Such as `40 gap:8 12 restart 16; late:1`, in samples.
  std::string summary() {
    sequencer.finish();
    note("");
    story_.erase(story_.find_last_not_of(' ') + 1);
    for (std::size_t i = 0; i < kPacketFaults; ++i) {
      if (counts_[i] > 0)
        story_ += concat("; ", name_of(static_cast<PacketFault>(i)), ':', counts_[i]);
    }
    return story_;
  }

  Sequencer sequencer;
  Samples samples;
  std::int64_t now_ns = 0;

 private:
  void note(const std::string& event) {
    if (run_ > 0) story_ += concat(std::exchange(run_, 0), ' ');
    story_ += event + ' ';
  }
  void deliver(std::span<const std::byte> payload) override {
    const std::size_t length = payload.size() / sizeof(std::uint32_t);
    samples.resize(samples.size() + length);
    std::memcpy(&samples[samples.size() - length], payload.data(), payload.size());
    run_ += length;
  }
  void skip(std::uint64_t missing) override {
    ASSERT_LT(missing, 1U << 24);
    samples.resize(samples.size() + missing, kMissing);
    note(concat("gap:", missing));
  }
  void restart() override { note("restart"); }
  void count(PacketFault fault) override { ++counts_[static_cast<std::size_t>(fault)]; }

  std::uint64_t mask_;
  std::array<std::uint64_t, kPacketFaults> counts_{};
  std::string story_;
  std::size_t run_ = 0;
};

struct Sent {
  std::size_t index = 0;
  std::uint32_t first = 0;
  std::size_t length = 0;
  std::size_t due = 0;  ///< Its place in the order of arrival.
};

/// A network that loses, repeats and delays packets, none by so much that it must be given up.
std::vector<Sent> mangle(std::mt19937& random, bool varies, bool is_narrow, Samples& expected) {
  constexpr std::size_t kPackets = 600;
  std::vector<Sent> sent;
  std::size_t to_lose = 0;
  for (std::size_t index = 0; index < kPackets; ++index) {
    const Sent packet{index, static_cast<std::uint32_t>(expected.size()),
                      varies ? 1 + random() % 3 : 3, index};
    const bool is_safe = index < Sequencer::kProof || index == kPackets - 1;
    if (to_lose == 0 && random() % 25 == 0) to_lose = 1 + random() % (is_narrow ? 4 : 90);
    const bool is_lost = to_lose > 0 && !is_safe;
    if (to_lose > 0) --to_lose;
    for (std::uint32_t i = 0; i < packet.length; ++i) {
      expected.push_back(is_lost ? kMissing : packet.first + i);
    }
    for (int copies = is_lost ? 0 : 1 + (random() % 10 == 0 ? 1 : 0); copies > 0; --copies) {
      sent.push_back(packet);
      if (!is_safe && random() % 4 == 0) sent.back().due += random() % 16;
    }
  }
  std::ranges::stable_sort(sent, {}, &Sent::due);
  return sent;
}

TEST(Sequencer, GivesEverySampleItsPlaceWhateverTheNetworkDoes) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const unsigned bits = 8U << seed % 4;
    const bool counts_samples = seed / 4 % 2 == 1;
    const std::uint64_t start = std::uint64_t{0} - random() % 500;  // So every width wraps.
    Samples expected;
    Stream stream(bits, counts_samples);
    std::vector<std::size_t> seen;
    std::uint64_t duplicates = 0;
    std::uint64_t reordered = 0;
    for (const Sent& packet : mangle(random, counts_samples, bits == 8, expected)) {
      stream.send(start + (counts_samples ? packet.first : packet.index), packet.first,
                  packet.length);
      if (std::ranges::count(seen, packet.index) > 0) {
        ++duplicates;
      } else if (!seen.empty() && packet.index < std::ranges::max(seen)) {
        ++reordered;
      }
      seen.push_back(packet.index);
    }
    ASSERT_TRUE(
        stream.summary().ends_with(concat("; duplicate:", duplicates, "; reordered:", reordered)));
    ASSERT_EQ(stream.samples, expected);
  }
}

TEST(Sequencer, LosesCountOfNoPacketInNoise) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Stream stream(8U << seed % 4, seed / 4 % 2 == 1);
    constexpr std::uint64_t kPackets = 500;
    std::uint64_t counter = 0;
    for (std::uint32_t index = 0; index < kPackets; ++index) {
      counter += random() % 50 == 0 ? std::uint64_t{random()} << random() % 40 : random() % 7 - 2;
      stream.send(counter, 2 * index, random() % 8 == 0 ? 1 : 2);
      if (random() % 40 == 0) stream.sequencer.give_up();
    }
    stream.sequencer.finish();
    std::uint64_t accounted =
        std::ranges::count_if(stream.samples, [](std::uint32_t value) { return value % 2 == 0; });
    for (const PacketFault each :
         {PacketFault::duplicate, PacketFault::late, PacketFault::stray, PacketFault::wrong_size}) {
      accounted += stream.counted(each);
    }
    ASSERT_EQ(accounted, kPackets) << seed;
  }
}

TEST(Sequencer, TellsLossesFromRestartsAndStrays) {
  struct Case {
    const char* what;
    unsigned bits;
    void (*play)(Stream&);
    const char* summary;
  };
  // clang-format off
  const auto cases = std::to_array<Case>({
      {"one packet", 32, [](Stream& s) { s.send_run(7, 8); }, "4"},
      {"the first two swapped", 32,
       [](Stream& s) { s.send_run(1, 2); s.send_run(0, 1); s.send_run(2, 10); },
       "40; reordered:1"},
      {"a packet past the window", 32,
       [](Stream& s) { s.send_run(0, 10); s.send_run(11, 44); s.send_run(10, 11); },
       "40 gap:4 132; late:1"},
      {"a packet just inside it", 32,
       [](Stream& s) { s.send_run(0, 10); s.send_run(11, 43); s.send_run(10, 11); },
       "172; reordered:1"},
      {"a burst sent twice", 32,
       [](Stream& s) { s.send_run(0, 20); s.send_run(0, 30); }, "120; duplicate:20"},
      {"a restart from far on", 32,
       [](Stream& s) { s.send_run(3'000'000'000, 3'000'000'010); s.send_run(0, 10); },
       "40 restart 40; sender_restart:1"},
      {"a restart from near by", 32,
       [](Stream& s) { s.send_run(0, 10); s.send_run(0, 20, 77); },
       "40 restart 80; sender_restart:1"},
      {"a restart from before the first packet", 32,
       [](Stream& s) { s.send_run(100, 110); s.send_run(0, 10); },
       "40 restart 40; sender_restart:1"},
      {"a restart with the same data, after a pause", 32,
       [](Stream& s) { s.send_run(0, 10); s.now_ns += 2 * kNsPerSecond; s.send_run(0, 20); },
       "40 restart 80; sender_restart:1"},
      {"a restart with the same data, at once", 32,
       [](Stream& s) { s.send_run(0, 100); s.send_run(0, 50); },
       "400 restart 72; duplicate:32; sender_restart:1"},
      {"a restart with larger packets", 32,
       [](Stream& s) { s.send_run(0, 10); for (unsigned i = 10; i < 20; ++i) s.send(i, 0, 8); },
       "40 restart 80; sender_restart:1"},
      {"a stray", 64,
       [](Stream& s) { s.send_run(0, 10); s.send(1ULL << 63, 0, 4); s.send_run(10, 20); },
       "80; stray:1"},
      {"a stray that comes first", 32,
       [](Stream& s) { s.send(1U << 30, 0, 4); s.send_run(0, 10); }, "40; stray:1"},
      {"a short packet", 32,
       [](Stream& s) { s.send_run(0, 10); s.send(10, 0, 2); s.send_run(11, 20); },
       "40 gap:4 36; wrong_size:1"},
      {"a short packet that comes second", 32,
       [](Stream& s) { s.send_run(0, 1); s.send(1, 0, 2); s.send_run(2, 20); },
       "4 gap:4 72; wrong_size:1"},
      {"an outage", 32,
       [](Stream& s) { s.send_run(0, 10); s.now_ns += kNsPerSecond; s.send_run(250'010, 250'011); },
       "40 gap:1000000 4"},
      {"a leap that the socket explains", 32,
       [](Stream& s) { s.send_run(0, 10); s.sequencer.expect_loss(9000); s.send_run(9010, 9020); },
       "40 gap:36000 40"},
      {"an outage in which the counter went round", 16,
       [](Stream& s) { s.send_run(0, 10); s.now_ns += 5 * kNsPerSecond; s.send_run(20, 30); },
       "40 restart 40; sender_restart:1"},
  });
  // clang-format on
  for (const Case& each : cases) {
    Stream stream(each.bits, false);
    each.play(stream);
    EXPECT_EQ(stream.summary(), each.summary) << each.what;
  }
}

TEST(Sequencer, GivesUpOnlyWhatHasWaitedLongest) {
  Stream stream(32, false);
  stream.send_run(0, 5);
  EXPECT_FALSE(stream.sequencer.waiting_since_ns());
  stream.now_ns = 100;
  stream.send_run(6, 7);
  stream.now_ns = 200;
  stream.send_run(8, 9);
  EXPECT_EQ(stream.sequencer.waiting_since_ns(), 100);
  stream.sequencer.give_up();
  EXPECT_EQ(stream.sequencer.waiting_since_ns(), 200);
  stream.send_run(7, 8);
  EXPECT_EQ(stream.summary(), "20 gap:4 12; reordered:1");
}

}  // namespace
}  // namespace penstock
