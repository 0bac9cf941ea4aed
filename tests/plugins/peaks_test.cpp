#include "plugins/sinks/prometheus/peaks.hpp"

#include <gtest/gtest.h>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr std::int64_t kHold = 80;

bool add(Peaks& peaks, std::string_view path, double number, bool may_grow = true) {
  DataWriter data;
  data.push(number);
  return peaks.add({.path = path, .name = path, .value = *data.begin()}, may_grow);
}

void add_records(Peaks& peaks, std::initializer_list<double> numbers) {
  for (const double number : numbers) {
    peaks.begin_record();
    add(peaks, "a", number);
  }
}

std::string scrape(Peaks& peaks, std::int64_t now) {
  std::string shown;
  peaks.scrape(now, kHold, [&](const std::string& name, const std::string&, Peaks::Range range) {
    shown += concat(name, ' ', range.low, ' ', range.high, ';');
  });
  return shown;
}

TEST(Peaks, WaitForTheFirstScrapeAndStayForOthers) {
  Peaks peaks;
  add_records(peaks, {1, 9, -4, 2});
  EXPECT_EQ(scrape(peaks, 1000), "a -4 9;");
  add_records(peaks, {3, 2});
  EXPECT_EQ(scrape(peaks, 1050), "a -4 9;");
  EXPECT_EQ(scrape(peaks, 1000 + kHold), "a -4 9;");
  EXPECT_EQ(scrape(peaks, 1001 + kHold + kHold / 8), "a 2 3;");
  EXPECT_EQ(scrape(peaks, 2000), "");
  EXPECT_EQ(peaks.size(), 0);
  add_records(peaks, {5});
  EXPECT_EQ(scrape(peaks, 2001), "a 5 5;");
}

TEST(Peaks, KeepFieldsApartThatComeInAnyOrder) {
  Peaks peaks;
  double number = 0;
  for (const std::string_view record : {"ab", "ba", "b", "cab"}) {
    peaks.begin_record();
    for (const char& path : record) {
      EXPECT_EQ(add(peaks, {&path, 1}, ++number, peaks.size() < 2), path != 'c');
    }
  }
  EXPECT_EQ(scrape(peaks, 0), "a 1 7;b 2 8;");
}

}  // namespace
}  // namespace penstock
