#pragma once

#include <memory>
#include <string>

#include "tests/bench/harness/trials.hpp"
#include "tests/bench/rtsp/clip.hpp"

// The ceilings of decoding. They share no code with Penstock's decoders.

namespace penstock::bench {

/// Decodes H.264 and throws the pictures away. It is made, used and destroyed on one thread.
class BareDecoder {
 public:
  virtual ~BareDecoder() = default;

  /// Returns how many pictures came out.
  virtual int decode(const std::string& frame) = 0;
};

/// One NVDEC session, which maps every picture and waits for it.
std::unique_ptr<BareDecoder> make_bare_nvdec(int gpu);
std::unique_ptr<BareDecoder> make_bare_libavcodec();

/// The most frames a second that the device decodes of this clip: NVDEC with the better of 14 and
/// 28 sessions, or libavcodec on every core.
double bare_frames_per_s(const Context& context, const Clip& clip);

}  // namespace penstock::bench
