#pragma once

#include <sys/socket.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "plugins/sources/descriptor.hpp"
#include "tests/bench/cameras/clip.hpp"

namespace penstock::bench {

/// Cameras on loopback, each with its own port and thread, which play a clip to their first client
/// by RTSP over TCP. They say just enough for `rtspsrc`, so that they cost little beside it and
/// know when each frame left.
class RtspCameras {
 public:
  RtspCameras(const std::vector<CodedFrame>& clip, std::size_t count);

  std::string uri(std::size_t camera) const;
  /// By `steady_ns`: when the camera was due to send the frame, counted from its first. Any thread.
  std::int64_t due_ns(std::size_t camera, std::int64_t frame) const {
    return cameras_.at(camera).due_ns(frame);
  }
  /// The time that their threads have run.
  double cpu_s();

 private:
  struct Camera {
    std::int64_t due_ns(std::int64_t frame) const;

    Descriptor listener{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"};
    int port = 0;
    std::atomic<std::int64_t> start_ns = 0;
    std::jthread thread;
  };

  void serve(Camera& camera, const std::stop_token& stop) const;

  std::vector<std::vector<std::string>> payloads_;  ///< Of each frame's RTP packets.
  std::deque<Camera> cameras_;
};

}  // namespace penstock::bench
