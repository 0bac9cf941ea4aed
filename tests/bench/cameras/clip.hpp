#pragma once

#include <string>
#include <vector>

#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

inline constexpr int kClipFps = 30;

/// One frame of H.264, as a byte stream.
using CodedFrame = std::string;

/// The scene as a camera would send it: High profile at 4 Mb/s, from one keyframe to the next, with
/// no frame out of order. It can be played in a loop.
std::vector<CodedFrame> encode_scene(const Context& context);

}  // namespace penstock::bench
