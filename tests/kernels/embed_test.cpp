#include "kernels/detect/embed.hpp"

#include <cmath>

#include "tests/kernels/twin_test.hpp"

namespace penstock::kernels {
namespace {

using Embed = TwinTest;
PENSTOCK_TEST_BOTH_TWINS(Embed);

TEST_P(Embed, GivesALengthOfOneOrElseZeros) {
  for (const int size : {2, 33, 256}) {
    std::vector<std::vector<float>> items(4, std::vector<float>(size));
    for (int i = 0; i < size; ++i) items[0][i] = static_cast<float>(i % 7) - 2;
    items[2].back() = NAN;
    items[3].back() = INFINITY;
    Memory memory(GetParam());
    std::vector<EmbedEntry> entries;
    entries.reserve(items.size());
    for (const auto& item : items)
      entries.push_back({memory.copy_of(item), memory.poisoned<float>(size)});
    memory.run(EmbedArgs{memory.table_of(entries), size}, PENSTOCK_TWINS(embed));

    double squares = 0;
    for (const double number : items[0]) squares += number * number;
    const std::vector<float> unit = memory.read(entries[0].result, size);
    for (int i = 0; i < size; ++i) EXPECT_NEAR(unit[i], items[0][i] / std::sqrt(squares), 1e-6);
    for (const int item : {1, 2, 3}) EXPECT_EQ(memory.read(entries[item].result, size), items[1]);
  }
}

}  // namespace
}  // namespace penstock::kernels
