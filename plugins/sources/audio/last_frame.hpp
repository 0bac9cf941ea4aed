#pragma once

#include <string>

#include "plugins/media/packets/libav.hpp"

namespace penstock {

/// A bare stream of sound, such as AAC or AC-3, shows a cut only by a last frame that is shorter
/// than its header says. Demuxers pass that on like any other, and some decoders fill it up.
class LastFrame {
 public:
  /// For each of the stream's packets.
  void look_at(const AVPacket& packet);
  /// At the end. A tag or padding behind the sound is no frame.
  bool is_cut(AVCodecID codec) const;

 private:
  std::string before_;
  std::string last_;
};

}  // namespace penstock
