#include <cstring>

#include "plugins/models/lowering/network.hpp"

namespace penstock::lowering {

std::vector<std::byte> constants_for_tf32(const Network& network) {
  constexpr std::uint32_t kLastPlace = 1U << 13;
  std::vector<std::byte> constants = network.constants;
  for (const Step& step : network.steps) {
    if (!std::holds_alternative<kernels::ConvolveArgs>(step.what)) continue;
    const Buffer& weights = network.buffers[step.from[1].buffer];
    for (std::int64_t at = 0; !weights.is_half && at < weights.elements(); ++at) {
      std::byte* number = &constants[weights.place + at * sizeof(float)];
      std::uint32_t bits = 0;
      std::memcpy(&bits, number, sizeof bits);
      bits = (bits + kLastPlace / 2) & ~(kLastPlace - 1);
      std::memcpy(number, &bits, sizeof bits);
    }
  }
  return constants;
}

}  // namespace penstock::lowering
