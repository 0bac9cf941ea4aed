#pragma once

#include <memory>

#include "tests/bench/bare/decoder.hpp"

struct nvjpegHandle;  // NOLINT(readability-identifier-naming): the library names it.

namespace penstock::bench {

/// nvJPEG on one GPU: in its JPEG engines, or by kernels if it has none. Any thread may make
/// decoders of it, and it must outlive them. It is there only in a build that has nvJPEG's header.
class BareNvjpeg {
 public:
  explicit BareNvjpeg(int gpu);

  /// How many pictures the hardware decodes at once. It is 0 if kernels do the work.
  unsigned engines() const { return engines_; }
  /// It decodes `batch` JPEGs of that size at a time into planes on the GPU, and waits for them.
  std::unique_ptr<BareDecoder> make_decoder(int width, int height, std::size_t batch) const;

 private:
  int gpu_;
  unsigned engines_ = 0;
  std::shared_ptr<nvjpegHandle> handle_;
};

}  // namespace penstock::bench
