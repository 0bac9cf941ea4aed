#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/twin.hpp"

namespace penstock::kernels {

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  PENSTOCK_TWIN bool has_column(int column) const { return column >= x && column < x + width; }
  PENSTOCK_TWIN bool has_row(int row) const { return row >= y && row < y + height; }
};

enum class Element : std::uint8_t { u8, f16, f32 };

/// A dense tensor of at most 8192 pixels a side, aligned for its elements.
struct Picture {
  static constexpr int kPaddedChannels = 4;

  int width = 0;
  int height = 0;
  int channels = 1;  ///< 1 or 3.
  Element element = Element::u8;
  bool planar = true;
  bool blue_first = false;
  /// Zeros follow each pixel's channels, up to `kPaddedChannels`. It is then not planar.
  bool is_padded = false;

  PENSTOCK_TWIN int stored_channels() const { return is_padded ? kPaddedChannels : channels; }

  /// Counts elements.
  PENSTOCK_TWIN int index(int x, int y, int channel) const {
    return planar ? (channel * height + y) * width + x
                  : (y * width + x) * stored_channels() + channel;
  }

  /// A channel's share in grey, by BT.601.
  PENSTOCK_TWIN float grey_share(int channel) const {
    if (channels == 1) return 1;
    if (channel == 1) return 0.587F;
    return (channel == 0) == blue_first ? 0.114F : 0.299F;
  }

  std::size_t element_bytes() const { return std::size_t{1} << static_cast<int>(element); }
  std::size_t bytes() const { return element_bytes() * width * height * stored_channels(); }
};

}  // namespace penstock::kernels
