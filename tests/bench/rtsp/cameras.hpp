#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/bench/rtsp/rtp_frames.hpp"

namespace penstock::bench {

/// Cameras on loopback that play a clip in a loop, by RTSP over TCP. A few threads serve them all,
/// so that they cost little beside what is measured. Frames are numbered on each camera's own
/// timeline, which outlasts its connections. Any thread may call any method.
class RtspCameras {
 public:
  enum class Start : std::uint8_t {
    /// Each is running already, out of phase with the others, and a client joins in mid-group.
    running,
    /// Each begins with frame 0, a keyframe, when its first client asks it to play.
    on_request,
  };

  RtspCameras(const Clip& clip, std::size_t count, Start start);
  RtspCameras(const RtspCameras&) = delete;
  RtspCameras& operator=(const RtspCameras&) = delete;
  ~RtspCameras();

  std::string uri(std::size_t camera) const;
  /// By `steady_ns`: when the camera is due to send the frame.
  std::int64_t due_ns(std::size_t camera, std::int64_t frame) const;
  /// The first frame that is due at that time or later.
  std::int64_t frame_from(std::size_t camera, std::int64_t time_ns) const;

  /// The first frame that the camera sent to any client.
  std::optional<std::int64_t> first_sent(std::size_t camera) const;
  /// How many clients have asked it to play.
  int plays(std::size_t camera) const { return cameras_[camera].plays; }
  /// The longest that any frame was sent after it was due, since the last call.
  std::int64_t take_worst_delay_ns();
  /// The time that their threads have run.
  double cpu_s() const;

 private:
  class Server;

  struct Camera {
    std::atomic<std::int64_t> origin_ns = 0;  ///< When frame 0 is due.
    std::atomic<std::int64_t> first_sent = -1;
    std::atomic<int> plays = 0;
  };

  /// On the camera's server thread. Returns the first frame for the new client.
  std::int64_t begin_playing(std::size_t camera);

  RtpFrames frames_;
  int fps_;
  Start start_;
  std::vector<Camera> cameras_;
  std::vector<std::unique_ptr<Server>> servers_;
};

}  // namespace penstock::bench
