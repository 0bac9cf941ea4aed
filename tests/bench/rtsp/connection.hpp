#pragma once

#include <optional>
#include <string>

#include "plugins/sources/descriptor.hpp"
#include "tests/bench/rtsp/rtp_frames.hpp"

namespace penstock::bench {

/// A camera's end of one RTSP connection. It agrees to every request and never blocks. One thread
/// uses it. A method that returns false has found the connection lost.
class RtspConnection {
 public:
  /// Takes a socket that does not block.
  explicit RtspConnection(int socket);

  /// Answers the requests that have come, and sends what had to wait.
  bool serve();
  bool send_frame(const RtpFrames& frames, std::int64_t frame);

  /// The number in the URL's `/camera/N`, from PLAY until TEARDOWN.
  std::optional<std::size_t> playing() const { return playing_; }

 private:
  /// The length of the first message in `received_`, or 0 if it is not whole yet.
  std::size_t message_bytes() const;
  void answer(const std::string& request);
  bool flush();

  Descriptor socket_;
  std::string received_;
  std::string unsent_;
  std::optional<std::size_t> playing_;
  RtpFrames::Sender sender_;
};

}  // namespace penstock::bench
