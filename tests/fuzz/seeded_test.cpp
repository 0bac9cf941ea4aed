#include <gtest/gtest.h>

#include <array>
#include <random>

#include "tests/fuzz/targets.hpp"

namespace penstock::fuzz {
namespace {

/// One to three changes: a byte, a cut, a repeat, or a word that parsers trip on.
std::string mutate(std::string text, std::mt19937& random) {
  constexpr std::array<std::string_view, 16> kWords{
      "$",    "${",  "}",  "\"",     ".", "*", "@", "\n", "\xff", "0", "-", "9999999999999999999",
      "e999", "nan", "[]", {"\0", 1}};
  const auto below = [&](std::size_t end) { return random() % end; };
  for (std::size_t changes = 1 + below(3); changes > 0 && !text.empty(); --changes) {
    const std::size_t at = below(text.size());
    const std::size_t length = 1 + below(12);
    switch (below(5)) {
      case 0:
        text[at] = static_cast<char>(random());
        break;
      case 1:
        text[at] = static_cast<char>(text[at] ^ (1 << below(4)));
        break;
      case 2:
        text.erase(at, length);
        break;
      case 3:
        text.insert(below(text.size()), text.substr(at, length));
        break;
      default:
        text.insert(at, kWords[below(kWords.size())]);
    }
  }
  return text;
}

class Parser : public testing::TestWithParam<std::size_t> {};

TEST_P(Parser, KeepsItsPromisesOnSeededInput) {
  const Target target = targets()[GetParam()];
  for (const std::string& example : target.examples) ASSERT_TRUE(target.check(example)) << example;
  std::mt19937 random(GetParam());
  int accepted = 0;
  for (int round = 0; round < 4000; ++round) {
    const std::string input = mutate(target.examples[round % target.examples.size()], random);
    ASSERT_NO_THROW(accepted += target.check(input)) << testing::PrintToString(input);
  }
  EXPECT_GT(accepted, 40) << "too few inputs get past the first refusal";
}

INSTANTIATE_TEST_SUITE_P(, Parser, testing::Range(std::size_t{0}, targets().size()),
                         [](const auto& test) { return targets()[test.param].name; });

}  // namespace
}  // namespace penstock::fuzz
