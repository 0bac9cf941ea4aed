#pragma once

#include <string>

#include "tests/bench/rtsp/clip.hpp"

// The fleet's scene as the bytes of files.

namespace penstock::bench {

/// An MP4 file with its index at its end, in which the clip goes round until there are `frames`.
std::string mp4_of(const Clip& clip, const VideoMode& mode, int frames);

/// That frame of the scene as a baseline JPEG in 4:2:0.
std::string jpeg_of(const VideoMode& mode, int frame);

}  // namespace penstock::bench
