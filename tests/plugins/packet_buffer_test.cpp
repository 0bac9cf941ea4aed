#include "plugins/media/packets/packet_buffer.hpp"

#include <gtest/gtest.h>

#include <random>

namespace penstock::media {
namespace {

constexpr std::int64_t kFrameNs = kNsPerSecond / 10;
using Step = PacketBuffer::Step;
using Numbers = std::vector<std::uint64_t>;

/// Frames are letters: I is a closed keyframe, O an open one, L leads it, and b is disposable.
class Packets : public testing::Test {
 protected:
  void add(std::string_view letters, double share = 1, std::size_t bytes = 10) {
    for (const char letter : letters) {
      const auto pts_ns = static_cast<std::int64_t>(count) * kFrameNs;
      CodedFrame frame{{.access = letter == 'I'   ? Access::closed
                                  : letter == 'O' ? Access::open
                                                  : Access::none,
                        .is_disposable = letter == 'b',
                        .is_leading = letter == 'L'}};
      frame.packet = std::make_shared<Packet>(std::vector<std::byte>(bytes), nullptr,
                                              Orientation::upright, pts_ns);
      frame.number = count++;
      frame.duration_ns = kFrameNs;
      frame.due_ns = pts_ns;
      frame.is_live = true;
      const Claim claim = selector.claim(frame, share);
      buffer.add(std::make_shared<const CodedFrame>(std::move(frame)), claim);
    }
  }

  /// Returns the frames that a decoder gets, and notes the wanted ones in `shown`.
  Numbers run(PacketBuffer::Terms terms = {}, int steps = 1000) {
    Numbers fed;
    for (Step step{}; steps-- > 0 && (step = buffer.plan(terms)) != Step::wait;) {
      if (step == Step::end_run) {
        buffer.end_run();
        continue;
      }
      const bool begins_run = !buffer.is_in_run();
      const auto [frame, is_wanted] = buffer.take();
      EXPECT_TRUE(!begins_run || frame->is_keyframe());
      fed.push_back(frame->number);
      if (is_wanted) shown.push_back(frame->number);
    }
    return fed;
  }

  RateLimit limit{0};
  Selector selector{limit};
  Numbers shed;
  Numbers shown;
  PacketBuffer buffer{[this](const CodedFrame& frame) { shed.push_back(frame.number); }};
  std::uint64_t count = 0;
};

TEST_F(Packets, OnlyWhatAWantedFrameNeedsIsDecoded) {
  limit = RateLimit(2.5);
  add("IbPbPbPbIbP");
  EXPECT_EQ(run(), (Numbers{0, 2, 4, 8}));
  EXPECT_EQ(shown, (Numbers{0, 4, 8}));
  EXPECT_EQ(shed, Numbers{});
}

TEST_F(Packets, ACameraWithAKeyframeInEachPeriodIsDecodedByThoseAlone) {
  limit = RateLimit(1.5);
  for (int group = 0; group < 6; ++group) add("IPPPP");
  EXPECT_EQ(run(), (Numbers{0, 10, 15, 20}));
}

TEST_F(Packets, AShareCostsDisposableFramesFirstAndThenTheTail) {
  add("IbPbPbPb");
  add("IbPbPbPb", 0.75);
  EXPECT_EQ(shed, (Numbers{9, 13}));
  run();
  shed.clear();
  add("IbPbPbPb", 0.25);
  EXPECT_EQ(run({}, 2), (Numbers{16, 18}));
  EXPECT_TRUE(buffer.wants_only_extras());
  buffer.shed_extras();
  EXPECT_EQ(shed, (Numbers{17, 19, 21, 23, 20, 22}));
}

TEST_F(Packets, WhatIsLateGoesUpToAKeyframe) {
  add("IPPPPIPP");
  run({}, 2);
  buffer.shed_late(kNsPerSecond, false);
  EXPECT_EQ(shed, Numbers{});
  buffer.shed_late(kNsPerSecond * 3 / 2, true);
  EXPECT_EQ(shed, Numbers{});
  buffer.shed_late(kNsPerSecond * 3 / 2, false);
  EXPECT_EQ(shed, (Numbers{2, 3, 4}));
  // With no later keyframe, it keeps the last one.
  buffer.shed_late(6 * kNsPerSecond, false);
  add("PIP");
  EXPECT_EQ(run(), (Numbers{5, 9, 10}));
  EXPECT_EQ(shed, (Numbers{2, 3, 4, 6, 7, 8}));
}

TEST_F(Packets, ASharedGroupWaitsUntilItIsWholeAndTakesTheFramesThatLeadTheNext) {
  const PacketBuffer::Terms shared{.must_leave = true, .awaits_groups = true};
  add("IPPOLL");
  EXPECT_EQ(run(shared), Numbers{});
  add("P");
  EXPECT_EQ(run(shared), (Numbers{0, 1, 2, 3, 4, 5}));
  buffer.finish();
  EXPECT_EQ(run(shared), (Numbers{3, 4, 5, 6}));
  EXPECT_EQ(shown, (Numbers{0, 1, 2, 4, 5, 3, 6}));
}

TEST_F(Packets, BytesAreBoundedWithNoDecoderAndNoKeyframe) {
  add("I" + std::string(99, 'P'), 1, 1 << 20);
  EXPECT_LE(buffer.waiting_bytes(), PacketBuffer::kMaxBytes);
  EXPECT_EQ(shed.size(), 100);
  add("IP");
  EXPECT_EQ(run(), (Numbers{100, 101}));
}

TEST_F(Packets, WhateverHappensEachFrameIsShownOrShedOnce) {
  std::minstd_rand random(1);
  const std::vector<std::string_view> pieces{"P", "P", "Pbb", "I", "OLL", "O", "PPPP"};
  add("I");
  for (int round = 0; round < 20'000; ++round) {
    add(pieces[random() % pieces.size()], random() % 3 == 0 ? 0.4 : 1);
    const auto coin = [&] { return random() % 4 == 0; };
    run({coin(), coin(), coin(), coin()}, static_cast<int>(random() % 6));
    if (coin())
      buffer.shed_late(static_cast<std::int64_t>(count + random() % 60) * kFrameNs, coin());
    if (coin()) buffer.shed_extras();
  }
  buffer.finish();
  run();
  EXPECT_GT(shown.size(), count / 10);
  EXPECT_GT(shed.size(), count / 10);
  shown.insert(shown.end(), shed.begin(), shed.end());
  std::ranges::sort(shown);
  EXPECT_EQ(shown.size(), count);
  EXPECT_EQ(std::ranges::adjacent_find(shown), shown.end());
}

}  // namespace
}  // namespace penstock::media
