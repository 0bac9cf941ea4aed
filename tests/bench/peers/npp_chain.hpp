#pragma once

#include <cstddef>

/// Turns 1080p NV12 frames on the GPU into 640×640 planar float tensors for so many seconds, and
/// returns the frames per second, or 0 after an error. `rgb` gets the first frame's `pixel`.
extern "C" double npp_chain(const std::byte* const* frames, int count, int streams, double seconds,
                            std::size_t pixel, float* rgb);
