#include "service/run/back_off.hpp"

#include <gtest/gtest.h>

#include <set>

namespace penstock {
namespace {

TEST(BackOff, DoublesUpToFiveSecondsWithJitterAndStartsAnew) {
  BackOff back_off;
  std::set<std::chrono::milliseconds> firsts;
  for (int outage = 0; outage < 100; ++outage) {
    for (const int bound_ms : {250, 500, 1000, 2000, 4000, 5000, 5000}) {
      const std::chrono::milliseconds pause = back_off.next();
      ASSERT_GE(pause.count(), bound_ms / 2);
      ASSERT_LE(pause.count(), bound_ms);
      if (bound_ms == 250) firsts.insert(pause);
    }
    back_off.reset();
  }
  EXPECT_GT(firsts.size(), 20);
}

}  // namespace
}  // namespace penstock
