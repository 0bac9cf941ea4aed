#include "plugins/media/decoders/batcher.hpp"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <thread>

namespace penstock::media {
namespace {

TEST(Batcher, GivesEachThreadItsOwnAnswerOrItsBatchsFailure) {
  constexpr std::size_t kBatch = 4;
  Batcher<int> batcher(kBatch, 2);
  std::array<std::atomic<bool>, 2> is_busy{};
  std::atomic<int> whole_batches = 0;
  const auto square = [&](std::size_t lane, std::span<int* const> requests) {
    EXPECT_FALSE(is_busy.at(lane).exchange(true));
    EXPECT_LE(requests.size(), kBatch);
    if (requests.size() == kBatch) ++whole_batches;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    is_busy.at(lane) = false;
    for (const int* request : requests) {
      if (*request % 50 == 49) throw std::runtime_error("spoilt");
    }
    for (int* request : requests) *request *= *request;
  };
  const auto ask = [&](int first) {
    for (int number = first; number < first + 100; ++number) {
      int answer = number;
      try {
        batcher.run(answer, square);
        EXPECT_NE(number % 50, 49);
        EXPECT_EQ(answer, number * number);
      } catch (const std::runtime_error&) {
        EXPECT_EQ(answer, number);
      }
    }
  };
  ask(0);
  EXPECT_EQ(whole_batches, 0) << "a lone request waits for no other";
  std::vector<std::jthread> threads(13);
  for (int first = 0; std::jthread & thread : threads) thread = std::jthread(ask, first += 107);
  threads.clear();
  EXPECT_GT(whole_batches, 0);
}

}  // namespace
}  // namespace penstock::media
