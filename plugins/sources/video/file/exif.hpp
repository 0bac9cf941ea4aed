#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "pipeline/api/item.hpp"

// What a still picture's file says of it.

namespace penstock {

/// Of a JPEG, PNG, WebP or TIFF file. Nothing if it has no EXIF.
std::optional<Orientation> exif_orientation(std::string_view picture);

/// How many further JPEGs belong to this one, such as a second view or a map of its brightness.
std::uint32_t attached_pictures(std::string_view jpeg);

}  // namespace penstock
