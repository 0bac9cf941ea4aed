#include "plugins/sources/samples/vita49/udp_frames.hpp"

#include <pcap/dlt.h>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock::vita49 {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::byte kUdp{17};
constexpr std::size_t kUdpBytes = 8;
constexpr std::size_t kIpv4Bytes = 20;
constexpr std::size_t kIpv6Bytes = 40;
constexpr std::size_t kMoreFragments = 0x2000;
constexpr std::size_t kFragmentOffset = 0x1fff;

/// 0 past the end.
std::size_t u16_at(Bytes bytes, std::size_t at) {
  if (at + 2 > bytes.size()) return 0;
  return std::to_integer<std::size_t>(bytes[at]) << 8 | std::to_integer<std::size_t>(bytes[at + 1]);
}

}  // namespace

UdpFrames::UdpFrames(int link_type) {
  switch (link_type) {
    case DLT_EN10MB:
      link_bytes_ = 14;
      protocol_at_ = 12;
      break;
    case DLT_LINUX_SLL:
      link_bytes_ = 16;
      protocol_at_ = 14;
      break;
    case DLT_LINUX_SLL2:
      link_bytes_ = 20;
      protocol_at_ = 0;
      break;
    case DLT_NULL:
    case DLT_LOOP:
      link_bytes_ = 4;
      break;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6:
      break;
    default:
      throw BadInput(concat("is a capture of link type ", link_type, ", not of Ethernet or IP"),
                     SourceState::unsupported);
  }
}

std::optional<Bytes> UdpFrames::payload_in(Bytes frame) {
  std::size_t at = link_bytes_;
  if (protocol_at_) {
    std::size_t protocol = u16_at(frame, *protocol_at_);
    for (; protocol == 0x8100 || protocol == 0x88a8; at += 4) {  // The tags of VLANs.
      protocol = u16_at(frame, at + 2);
    }
    if (protocol != 0x0800 && protocol != 0x86dd) return std::nullopt;
  }
  if (frame.size() < at + kIpv4Bytes) return std::nullopt;
  const Bytes packet = frame.subspan(at);
  const int version = std::to_integer<int>(packet[0]) >> 4;
  Bytes udp;
  if (version == 4 && packet[9] == kUdp) udp = from_ipv4(packet);
  if (version == 6 && packet[6] == kUdp && packet.size() >= kIpv6Bytes) {
    udp = packet.subspan(kIpv6Bytes);
  }
  const std::size_t length = u16_at(udp, 4);
  if (length < kUdpBytes || length > udp.size()) return std::nullopt;
  return udp.subspan(kUdpBytes, length - kUdpBytes);
}

Bytes UdpFrames::from_ipv4(Bytes packet) {
  const std::size_t header_bytes = 4 * (std::to_integer<std::size_t>(packet[0]) & 15);
  const std::size_t length = u16_at(packet, 2);
  if (header_bytes < kIpv4Bytes || length < header_bytes || length > packet.size()) return {};
  const Bytes part = packet.subspan(header_bytes, length - header_bytes);
  return (u16_at(packet, 6) & (kMoreFragments | kFragmentOffset)) == 0 ? part : join(packet, part);
}

Bytes UdpFrames::join(Bytes header, Bytes part) {
  const std::size_t id = u16_at(header, 4) << 32 | u16_at(header, 12) << 16 | u16_at(header, 14);
  const std::size_t offset = 8 * (u16_at(header, 6) & kFragmentOffset);
  if (offset == 0) {
    joined_.clear();
    joined_id_ = id;
  }
  if (id != joined_id_ || offset != joined_.size()) return {};
  joined_.insert(joined_.end(), part.begin(), part.end());
  return (u16_at(header, 6) & kMoreFragments) != 0 ? Bytes() : joined_;
}

}  // namespace penstock::vita49
