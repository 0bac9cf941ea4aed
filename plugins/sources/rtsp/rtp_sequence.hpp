#pragma once

#include <array>
#include <cstdint>

#include "plugins/sources/rtsp/rtp_packet.hpp"

namespace penstock::rtsp {

/// Renumbers a track's RTP packets, so that only a loss leaves a hole. A camera whose encoder
/// restarts, or a relay that changes its input, may go on from any sequence number. Jitter buffers
/// and depayloaders would discard the packets after a step back as old ones, and tell nobody.
class RtpSequence {
 public:
  enum class Order : std::uint8_t {
    next,
    after_hole,
    old,  ///< A copy of an earlier packet, or one that belongs in an earlier hole.
  };

  struct Place {
    Order order;
    std::uint16_t number;
  };

  /// `rate_hz` is that of the packets' timestamps.
  explicit RtpSequence(int rate_hz) : rate_hz_(rate_hz) {}

  Place place(RtpPacket packet);
  /// For a packet that is not passed on. If it shares the track's numbers, it leaves no hole.
  void leave_out(RtpPacket packet);

 private:
  /// How far back a packet may be and still count as old.
  static constexpr int kWindow = 512;

  bool is_old(RtpPacket packet, int behind) const;

  int rate_hz_;
  std::uint32_t sender_ = 0;
  std::uint16_t newest_ = 0;  ///< As the camera numbers.
  std::uint32_t newest_ticks_ = 0;
  std::uint16_t offset_ = 0;
  /// How many numbers up to `newest_` the present series has, within the window. 0 at the start.
  int known_ = 0;
  /// By the camera's number, what tells a packet from another of that number. 0 for a hole.
  std::array<std::uint32_t, kWindow> prints_{};
};

}  // namespace penstock::rtsp
