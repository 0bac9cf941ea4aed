#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/bench/rtsp/clip.hpp"

namespace penstock::bench {

/// A clip as RTP packets, framed for RTSP's TCP connection. They are built once and shared by all
/// cameras, which only fill in their own numbers.
class RtpFrames {
 public:
  struct Sender {
    std::uint32_t id = 0;
    std::uint16_t sequence = 0;
  };

  explicit RtpFrames(const Clip& clip);

  /// `frame` runs on through the clip's loops, as does the RTP clock. Any thread.
  void append(std::int64_t frame, Sender& sender, std::string& bytes) const;

 private:
  struct Frame {
    std::string bytes;
    std::vector<std::size_t> headers;  ///< Where each RTP header begins.
  };

  int fps_;
  std::vector<Frame> frames_;
};

}  // namespace penstock::bench
