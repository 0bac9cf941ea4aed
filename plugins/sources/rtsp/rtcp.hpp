#pragma once

#include <glib.h>

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/sources/rtsp/rtp_packet.hpp"

namespace penstock::rtsp {

/// A receiver's side of RTCP, for one track. Some cameras end a session that sends no reports.
class Rtcp {
 public:
  /// For each RTP packet of the track, with the camera's own number.
  void note_packet(RtpPacket packet);
  /// Takes a compound RTCP packet. Returns whether the sender says goodbye in it.
  bool read(std::span<const std::uint8_t> bytes);
  /// A receiver report and our name. It states no loss or jitter, which TCP does not let us see.
  std::vector<std::uint8_t> report() const;

 private:
  std::uint32_t own_id_ = g_random_int();
  bool has_sender_ = false;
  std::uint32_t sender_ = 0;
  std::uint32_t highest_ = 0;  ///< The last number, and above it how often they have wrapped.
  /// The time in the sender's last report, and when that came.
  std::uint32_t reported_time_ = 0;
  std::int64_t reported_at_ns_ = 0;
};

}  // namespace penstock::rtsp
