#include "plugins/media/packets/reference_set.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace penstock::media {
namespace {

/// The standard's limit in each direction. It bounds what a damaged header can ask for.
constexpr std::uint32_t kMostPictures = 16;

ReferenceSet read_changes(Bits& bits, ReferenceSet base) {
  const std::int64_t sign = bits.flag() ? -1 : 1;
  const std::int64_t shift = sign * (std::int64_t{bits.code()} + 1);
  base.emplace_back();  // The picture whose set that was.
  ReferenceSet set;
  for (const Reference& old : base) {
    const Reference moved{old.distance + shift, bits.flag()};
    if ((moved.is_used || bits.flag()) && moved.distance != 0) set.push_back(moved);
  }
  std::ranges::sort(set, {}, [](const Reference& each) {
    return std::pair(each.distance > 0, std::abs(each.distance));
  });
  return set;
}

}  // namespace

ReferenceSet read_reference_set(Bits& bits, std::span<const ReferenceSet> earlier,
                                bool is_in_slice) {
  if (!earlier.empty() && bits.flag()) {
    const std::size_t back = is_in_slice ? bits.code() : 0;
    if (back >= earlier.size()) return {};
    return read_changes(bits, earlier[earlier.size() - 1 - back]);
  }
  const std::uint32_t before = bits.code();
  const std::uint32_t after = bits.code();
  ReferenceSet set;
  for (const auto& [sign, count] : {std::pair(-1, before), std::pair(1, after)}) {
    std::int64_t distance = 0;
    for (std::uint32_t k = 0; k < std::min(count, kMostPictures); ++k) {
      distance += sign * (std::int64_t{bits.code()} + 1);
      set.push_back({distance, bits.flag()});
    }
  }
  return set;
}

}  // namespace penstock::media
