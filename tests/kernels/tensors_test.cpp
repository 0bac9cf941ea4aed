#include "kernels/infer/tensors.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/core.hpp>
#include <random>

#include "tests/kernels/pictures.hpp"
#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Bytes = std::vector<std::byte>;
using Floats = std::vector<float>;

InferEntry make_entry(Memory& memory, const BlockEntry& block, int rows = 1) {
  return {block, memory.poisoned<InferFailure>(), rows};
}

bool is_cleared(const Memory& memory, const InferEntry& entry) {
  return memory.read(entry.failure).front().front() == '\0';
}

using Tensors = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Tensors);

TEST_P(Tensors, PicturesAreGatheredAndTheRestOfTheBatchIsZeros) {
  std::minstd_rand random(1);
  for (const std::size_t bytes : {1, 16, 4099, 100'000}) {
    SCOPED_TRACE(bytes);
    Memory memory(GetParam());
    // Items that a `when` has skipped lie between those of the job.
    Bytes pictures(7 * bytes);
    for (std::byte& each : pictures) each = static_cast<std::byte>(random());
    const std::byte* all = memory.copy_of(pictures);
    std::vector<InferEntry> entries;
    for (const int item : {0, 2, 3, 6}) {
      entries.push_back(make_entry(memory, {.input = all + item * bytes}));
    }
    const FeedArgs args{{memory.copy_of(entries), 1, 2}, memory.poisoned(4 * bytes), 4, bytes};
    memory.run(args, PENSTOCK_TWINS(feed));
    Bytes expected(&pictures[2 * bytes], &pictures[4 * bytes]);
    expected.resize(4 * bytes);
    EXPECT_TRUE(memory.read(args.tensor, 4 * bytes) == expected);
    for (int item = 0; item < 4; ++item) {
      EXPECT_EQ(is_cleared(memory, entries[item]), item == 1 || item == 2) << item;
    }
  }
}

TEST_P(Tensors, PicturesOfAnyFormArePaddedAndTheirRowsCounted) {
  cv::RNG random(1);
  for (const Picture& from : {Picture{37, 9, 3, Element::u8, true},
                              {5, 61, 1, Element::f16, false},
                              {16, 17, 3, Element::f32, false}}) {
    for (const Element element : {Element::f16, Element::f32}) {
      Memory memory(GetParam());
      std::vector<cv::Mat> images;
      std::vector<InferEntry> entries;
      for (int item = 0; item < 40; ++item) {
        images.push_back(noise(random, from.width, from.height, from.channels));
        entries.push_back(
            make_entry(memory, {.input = memory.copy_of(encode(images.back(), from))}, 2));
      }
      const Picture to{from.width, from.height, from.channels, element, false, false, true};
      const PadArgs args{memory.table_of(entries), from, element == Element::f16,
                         memory.poisoned(images.size() * to.bytes())};
      memory.run(args, PENSTOCK_TWINS(pad));
      const CountRowsArgs counting{args.table, memory.poisoned<std::uint32_t>()};
      memory.run(counting, PENSTOCK_TWINS(count_rows));
      EXPECT_EQ(memory.read(counting.rows).front(), 80);
      for (std::size_t item = 0; item < images.size(); ++item) {
        cv::Mat expected;
        images[item].convertTo(expected, CV_64F);
        ASSERT_EQ(
            cv::norm(decode(memory.read(args.to + item * to.bytes(), to.bytes()), to), expected),
            0);
        ASSERT_TRUE(is_cleared(memory, entries[item]));
      }
    }
  }
}

Floats read_floats(const Memory& memory, const std::byte* tensor, std::size_t count,
                   Number number) {
  if (number == Number::f32) return memory.read(reinterpret_cast<const float*>(tensor), count);
  const auto halves = memory.read(reinterpret_cast<const cv::float16_t*>(tensor), count);
  return {halves.begin(), halves.end()};
}

TEST_P(Tensors, SamplesAreScaledAndPaddedInEachLayout) {
  constexpr int kBlock = 600;
  constexpr int kLength = 517;
  const std::vector<double> scales{0.5, 2};
  std::vector<std::int16_t> counts(std::size_t{2} * kLength);
  for (std::size_t at = 0; at < counts.size(); ++at)
    counts[at] = static_cast<std::int16_t>(at - 99);
  // The same counts as two channels, each a row or both in one, and as the I and Q of one.
  for (const auto& [encoding, planes] :
       {std::pair{Encoding::i16le, 1}, {Encoding::i16le, 2}, {Encoding::ci16le, 2}}) {
    for (const Number number : {Number::f32, Number::f16}) {
      for (const bool planar : {true, false}) {
        Memory memory(GetParam());
        const bool complex = is_complex(encoding);
        const SampleLayout layout{encoding, complex ? 1 : 2, 4, 2, memory.copy_of(scales)};
        const int rows = 2 / planes;
        const InferEntry entry =
            make_entry(memory,
                       {.input = reinterpret_cast<std::byte*>(memory.copy_of(counts)),
                        .source = memory.copy_of(std::vector{layout}),
                        .length = kLength},
                       rows);
        const std::size_t row_bytes = number_bytes(number) * planes * kBlock;
        const FeedArgs args{{memory.copy_of(std::vector{entry}), 0, rows},
                            memory.poisoned((rows + 1) * row_bytes),
                            rows + 1,
                            row_bytes,
                            {planes, kBlock, planar, number}};
        memory.run(args, PENSTOCK_TWINS(feed));

        Floats expected(std::size_t{kBlock} * planes * (rows + 1));
        for (int at = 0; at < 2 * kLength; ++at) {
          const int place = planar || planes == 1 ? at % 2 * kBlock + at / 2 : at;
          expected[place] = static_cast<float>(counts[at] * scales[complex ? 0 : at % 2]);
        }
        EXPECT_EQ(read_floats(memory, args.tensor, expected.size(), number), expected);
      }
    }
  }
}

/// Of two items with two rows each, the second and the third row get `values`.
template <class T>
void expect_collected(Twin twin, Number number, const Floats& values) {
  constexpr std::size_t kBefore = 3;
  for (const std::size_t count : {1, 5003}) {
    SCOPED_TRACE(testing::Message() << static_cast<int>(number) << ", " << count);
    Memory memory(twin);
    std::vector<T> tensor;
    const std::size_t row = kBefore + count;
    Floats expected(4 * row, -7);
    auto* outputs = reinterpret_cast<std::byte*>(memory.copy_of(expected));
    for (std::size_t at = 0; at < 2 * count; ++at) {
      tensor.push_back(static_cast<T>(values[at % values.size()]));
      expected[(1 + at / count) * row + kBefore + at % count] = values[at % values.size()];
    }
    const std::size_t row_bytes = row * sizeof(float);
    const std::vector entries{make_entry(memory, {.output = outputs}, 2),
                              make_entry(memory, {.output = outputs + 2 * row_bytes}, 2)};
    memory.run(CollectArgs{{memory.copy_of(entries), 1, 2},
                           reinterpret_cast<std::byte*>(memory.copy_of(tensor)),
                           number,
                           static_cast<int>(count),
                           kBefore * sizeof(float),
                           row_bytes},
               PENSTOCK_TWINS(collect));
    const auto is_same = [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    };
    EXPECT_TRUE(
        std::ranges::equal(read_floats(memory, outputs, 4 * row, Number::f32), expected, is_same));
  }
}

TEST_P(Tensors, OutputsOfEveryTypeBecomeFloats) {
  expect_collected<std::uint8_t>(GetParam(), Number::u8, {255, 0, 7});
  expect_collected<std::int8_t>(GetParam(), Number::i8, {-128, 127, 1});
  expect_collected<std::int32_t>(GetParam(), Number::i32, {-70'000, 1 << 24, 3});
  expect_collected<std::int64_t>(GetParam(), Number::i64, {-0x1p40F, 5, -1});
  const Floats halves{65504, -0x1p-24F, 0.333251953125F, INFINITY, NAN};
  expect_collected<cv::float16_t>(GetParam(), Number::f16, halves);
  expect_collected<float>(GetParam(), Number::f32, halves);
  expect_collected<double>(GetParam(), Number::f64, halves);
}

TEST_P(Tensors, AFailureSpoilsOneRow) {
  constexpr std::size_t kRow = 700;
  Memory memory(GetParam());
  float* outputs = memory.copy_of(Floats(3 * kRow, 1));
  const InferEntry entry = make_entry(memory, {.output = reinterpret_cast<std::byte*>(outputs)}, 3);
  memory.run(SpoilArgs{{memory.copy_of(std::vector{entry}), 1}, kRow * sizeof(float), {"why"}},
             PENSTOCK_TWINS(spoil));
  EXPECT_STREQ(memory.read(entry.failure).front().data(), "why");
  const Floats got = memory.read(outputs, 3 * kRow);
  for (std::size_t at = 0; at < got.size(); ++at) ASSERT_EQ(std::isnan(got[at]), at / kRow == 1);
}

}  // namespace
}  // namespace penstock::kernels
