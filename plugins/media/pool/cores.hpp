#pragma once

#include <cstdint>

namespace penstock::media {

/// The cores that the process may use, by its affinity and its container's quota. At least 1.
std::uint32_t usable_cores();

}  // namespace penstock::media
