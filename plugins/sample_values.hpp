#pragma once

#include <span>
#include <vector>

#include "pipeline/api/item.hpp"

namespace penstock {

/// A source's block on the host, through the loader that the stages have. The values are
/// interleaved, with I before Q, and in the units of `scale`, which is the source's.
std::vector<double> sample_values(const std::byte* counts, std::uint32_t length,
                                  const BlockFormat& format, std::span<const double> scale);

}  // namespace penstock
