// Our own texts and reals, against the libraries'.

#include "pipeline/api/json_text.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "pipeline/api/record_json.hpp"
#include "pipeline/api/stage.hpp"

namespace penstock {
namespace {

template <class Real>
testing::AssertionResult is_spelt_as_by_the_library(Real value) {
  std::array<char, json::kNumberBytes> room{};
  std::string wanted(room.data(), std::to_chars(room.begin(), room.end(), value).ptr);
  if (wanted.find_first_of(".e") == std::string::npos) wanted += ".0";
  if (!std::isfinite(value)) wanted = "null";
  const std::string ours(room.data(), json::put_real(room.data(), value));
  if (ours == wanted) return testing::AssertionSuccess();
  return testing::AssertionFailure() << ours << " is not " << wanted;
}

TEST(JsonText, FloatsHaveTheLibrarysDigitsAndForm) {
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 8191) {
    ASSERT_TRUE(is_spelt_as_by_the_library(std::bit_cast<float>(static_cast<std::uint32_t>(bits))));
  }
  for (int exponent = -25; exponent <= 10; ++exponent) {
    for (int digits = 0; digits <= 1100; ++digits) {
      const auto value = static_cast<float>(digits * std::pow(10.0, exponent));
      for (const float each : {value, std::nextafter(value, 0.0F), std::nextafter(value, 1e30F)}) {
        ASSERT_TRUE(is_spelt_as_by_the_library(each));
      }
    }
  }
}

TEST(JsonText, SoHaveDoubles) {
  std::mt19937_64 random(1);
  for (int k = 0; k < 100'000; ++k) {
    const auto whole = static_cast<double>(random() >> (10 + k % 54));
    for (const double each : {whole / 1e9, whole / 1e3, whole / 3, -whole / 1e9}) {
      ASSERT_TRUE(is_spelt_as_by_the_library(each));
    }
  }
}

TEST(JsonText, TextsAreEscapedAndMendedAsByTheLibrary) {
  using namespace std::string_view_literals;
  constexpr auto kOdd =
      "\0\b\t\n\v\f\r\x1f !\"#[\\]\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf4\xf5"sv;
  std::mt19937 random(1);
  for (std::size_t k = 0; k < 100'000; ++k) {
    std::string text(k % 21, 'x');
    for (char& letter : text) {
      if (random() % (1 + k % 8) == 0) letter = kOdd[random() % kOdd.size()];
    }
    std::vector<char> room(json::kBytesPerByte * text.size() + 2);
    ASSERT_EQ(std::string(room.data(), json::put_quoted(room.data(), text)),
              nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
}

TEST(RecordJson, LeavesOutTheKeyThatHoldsARecordsOwnTime) {
  DataWriter data;
  Emitter(data).record_at(0x0a22'ff00'5c01'0203).add("n", 1);
  data.close_all();
  const SourceInfo source;
  std::string line;
  append_json(line, {.source = &source, .data = *data.begin()});
  EXPECT_TRUE(line.ends_with(R"("labels":{},"data":{"n":1}})")) << line;
}

TEST(RecordJson, StaysWithinItsRoom) {
  const std::string worst(50, '\1');
  SourceInfo source{.name = worst, .pipeline = worst, .labels = {{"", ""}, {worst, worst}}};
  DataWriter data;
  data.open_table();
  for (int k = 0; k < 100; ++k) data.add(worst, Value());
  data.add("", -1.2345678901234567e-300);
  data.close();
  const Record record{&source, worst, UINT64_MAX, UINT64_MAX, INT64_MIN + 1, 0, *data.begin()};
  std::vector<char> room(2 * json_room_bytes(record), '#');
  write_json(room.data(), record);
  EXPECT_EQ(std::count(room.begin() + std::ssize(room) / 2, room.end(), '#'), room.size() / 2);
}

}  // namespace
}  // namespace penstock
