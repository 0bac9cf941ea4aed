// The sets are written out by hand, since x265 never writes one as changes to another.

#include "plugins/media/packets/reference_set.hpp"

#include <gtest/gtest.h>

#include <string>

namespace penstock::media {
namespace {

using Listed = std::vector<std::pair<std::int64_t, bool>>;

/// `digits` are its bits, with spaces between the fields.
Listed read(std::string digits, const std::vector<ReferenceSet>& earlier, bool is_in_slice) {
  std::erase(digits, ' ');
  std::string bytes(digits.size() / 8 + 1, '\0');
  for (std::size_t at = 0; at < digits.size(); ++at) {
    bytes[at / 8] = static_cast<char>(bytes[at / 8] | (digits[at] - '0') << (7 - at % 8));
  }
  Bits bits(bytes);
  Listed listed;
  for (const Reference& each : read_reference_set(bits, earlier, is_in_slice)) {
    listed.emplace_back(each.distance, each.is_used);
  }
  return listed;
}

TEST(ReferenceSets, AreListedByStepsOutwards) {
  // Two before and one after: 1 back, used; 2 further back, not; 4 on, used.
  EXPECT_EQ(read("011 010  1 1  010 0  00100 1", {}, false),
            (Listed{{-1, true}, {-3, false}, {4, true}}));
}

TEST(ReferenceSets, FollowFromAnEarlierOne) {
  const ReferenceSet base{{-1, true}, {-3, false}, {4, true}};
  // All are 2 further back. The first is only kept, the second goes, and the base's own is used.
  const Listed expected{{-2, true}, {-3, false}, {2, true}};
  EXPECT_EQ(read("1  1 010  01 00 1 1", {{}, base}, false), expected);
  EXPECT_EQ(read("1 010  1 010  01 00 1 1", {base, {}}, true), expected);
  EXPECT_EQ(read("1 011  1 010  01 00 1 1", {base, {}}, true), Listed{});
}

}  // namespace
}  // namespace penstock::media
