#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "plugins/media/packets/coded_frame.hpp"

// The sequence parameter sets of H.264 and H.265.

namespace penstock::media {

/// From one unit with no start code. Zeros if it is no such set, or is cut short.
HeldPictures held_pictures_in(Codec codec, std::string_view unit);

// Whether a set declares the full range of levels. Each gives nothing if it finds none, or one that
// is cut short.

/// From units behind start codes.
std::optional<bool> full_range_in_stream(Codec codec, std::string_view bytes);
/// From the `codec_data` of caps, which is MP4's `avcC` or `hvcC`.
std::optional<bool> full_range_in_codec_data(Codec codec, std::string_view bytes);

}  // namespace penstock::media
