#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace penstock::gst {

enum class Codec : std::uint8_t { h264, h265 };

// Whether a sequence parameter set declares the full range of levels. Each gives nothing if it
// finds none, or one that is cut short.

/// From units behind start codes.
std::optional<bool> full_range_in_stream(Codec codec, std::string_view bytes);
/// From the `codec_data` of caps, which is MP4's `avcC` or `hvcC`.
std::optional<bool> full_range_in_codec_data(Codec codec, std::string_view bytes);

}  // namespace penstock::gst
