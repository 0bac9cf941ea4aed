#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <span>

namespace penstock::rtsp {

/// A view of an RTP packet. The fields may be read only if it `is_valid`.
struct RtpPacket {
  static constexpr std::size_t kHeaderBytes = 12;
  static constexpr std::size_t kNumberOffset = 2;

  std::span<const std::uint8_t> bytes;

  bool is_valid() const { return bytes.size() >= kHeaderBytes && bytes[0] >> 6 == 2; }
  int payload_type() const { return bytes[1] & 0x7f; }
  std::uint16_t number() const { return GST_READ_UINT16_BE(&bytes[kNumberOffset]); }
  std::uint32_t ticks() const { return GST_READ_UINT32_BE(&bytes[4]); }
  std::uint32_t sender() const { return GST_READ_UINT32_BE(&bytes[8]); }
};

/// `buffer` is writable, and holds a valid RTP packet.
inline void set_number(GstBuffer* buffer, std::uint16_t number) {
  const std::uint16_t big_endian = GUINT16_TO_BE(number);
  gst_buffer_fill(buffer, RtpPacket::kNumberOffset, &big_endian, sizeof big_endian);
}

}  // namespace penstock::rtsp
