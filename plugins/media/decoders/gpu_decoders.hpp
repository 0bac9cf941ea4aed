#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plugins/media/decoders/decoder.hpp"

namespace penstock::media {

/// One kind of decoder on one GPU.
struct GpuDecoders {
  /// Makes one, which costs nothing until it decodes. Null if the GPU has none to give.
  std::function<std::unique_ptr<Decoder>()> make;
  std::string why_none;  ///< The cause and the remedy.
  /// For NVDEC: a first guess at the `Work` that all its engines do in a second.
  double work_per_s = 0;
};

// Each loads its library and asks the GPU, which may take a moment. Neither throws.
GpuDecoders find_nvdec(int gpu);
GpuDecoders find_nvjpeg(int gpu);

}  // namespace penstock::media
