#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string_view>

#include "plugins/sources/rtsp/rtcp.hpp"
#include "plugins/sources/rtsp/rtp_clock.hpp"
#include "plugins/sources/rtsp/rtp_sequence.hpp"
#include "plugins/sources/rtsp/session.hpp"

namespace penstock::rtsp {

/// The RTP packets of one track of an RTSP camera over TCP, numbered and stamped for a depayloader.
/// TCP keeps their order, so there is no jitter buffer. For one thread. Throws `SourceError`.
class TcpStream {
 public:
  /// Connects and asks for the stream. `server` and `secrets` outlive it.
  TcpStream(const gst::Server& server, gst::Secrets& secrets, std::string_view media,
            const std::stop_token& stop);

  /// Waits for packets, and returns all that came together. Null at the end or after a stop,
  /// except that a stream which ends with no packet at all is a failure.
  gst::Handle<GstBufferList> read();
  /// Known once `read` has given packets: the first to arrive of the track's formats.
  GstCaps* format() const { return track_->format; }

 private:
  struct Track {
    int payload_type;
    GstCaps* format;  ///< It belongs to the session.
    RtpSequence sequence;
    RtpClock clock;
  };

  void take(RtpPacket packet, GstBufferList* list);
  /// Returns false at the end of the stream.
  bool wait();

  Session session_;
  Rtcp rtcp_;
  std::optional<Track> track_;
  std::int64_t opened_ns_;
  std::int64_t report_due_ns_;
  // After either, a short silence is the end.
  bool heard_goodbye_ = false;
  bool is_near_end_ = false;
  bool is_closed_ = false;
};

}  // namespace penstock::rtsp
