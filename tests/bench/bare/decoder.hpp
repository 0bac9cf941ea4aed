#pragma once

#include <memory>
#include <string>

#include "tests/bench/harness/trials.hpp"
#include "tests/bench/rtsp/clip.hpp"

// The ceilings of decoding. They share no code with Penstock's decoders.

namespace penstock::bench {

/// Decodes and throws the pictures away. It is made, used and destroyed on one thread.
class BareDecoder {
 public:
  virtual ~BareDecoder() = default;

  /// Returns how many pictures came out. The frame outlives the decoder, which may keep it for a
  /// batch.
  virtual int decode(const std::string& frame) = 0;
};

/// One NVDEC session for H.264, which maps every picture and waits for it.
std::unique_ptr<BareDecoder> make_bare_nvdec(int gpu);
/// `codec` is libavcodec's name for the decoder.
std::unique_ptr<BareDecoder> make_bare_libavcodec(const char* codec);

using MakeDecoder = std::function<std::unique_ptr<BareDecoder>()>;

struct BareTrial {
  int decoders;
  std::size_t batch = 1;  ///< The frames that a decoder takes before it starts on them.
  double seconds = 2;
};

/// Each decoder has a thread, and goes round the frames as fast as it can. Their start is not
/// timed.
double pictures_per_s(const std::vector<std::string>& frames, const BareTrial& trial,
                      const MakeDecoder& make);

/// The most frames a second that the device decodes of this clip: NVDEC with the better of 14 and
/// 28 sessions, or libavcodec on every core.
double bare_frames_per_s(const Context& context, const Clip& clip);

}  // namespace penstock::bench
