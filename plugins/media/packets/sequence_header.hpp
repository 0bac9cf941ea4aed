#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "plugins/media/packets/coded_frame.hpp"
#include "plugins/media/packets/reference_set.hpp"

// The sequence parameter sets of H.264 and H.265.

namespace penstock::media {

/// From one unit with no start code. Zeros if it is no such set, or is cut short.
HeldPictures held_pictures_in(Codec codec, std::string_view unit);

/// How an H.264 slice states its `frame_num`.
struct FrameNumbering {
  std::uint32_t set = 0;  ///< The number of the set that says so.
  int bits = 0;           ///< 0 if numbers may be left out, or stand elsewhere, or the set is cut.
};
FrameNumbering frame_numbering_in(std::string_view unit);

/// How an H.265 slice states its place in the order of showing, and the pictures that it leans on.
struct PictureNaming {
  std::uint32_t set = 0;  ///< The number of the set that says so.
  int order_bits = 0;     ///< 0 if the set is cut.
  bool has_planes_apart = false;
  std::vector<ReferenceSet> reference_sets;
};
PictureNaming picture_naming_in(std::string_view unit);

/// A unit's bytes without the 3 that follows each two zeros which would look like a start code.
std::string unescaped(std::string_view unit);

// Whether a set declares the full range of levels. Each gives nothing if it finds none, or one that
// is cut short.

/// From units behind start codes.
std::optional<bool> full_range_in_stream(Codec codec, std::string_view bytes);
/// From the `codec_data` of caps, which is MP4's `avcC` or `hvcC`.
std::optional<bool> full_range_in_codec_data(Codec codec, std::string_view bytes);

}  // namespace penstock::media
