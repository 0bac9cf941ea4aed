#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace penstock::vita49 {

/// Finds the UDP datagrams in a capture's frames, over IPv4 or IPv6. It joins IPv4's fragments if
/// they come in order.
class UdpFrames {
 public:
  /// `link_type` is one of libpcap's `DLT_` numbers. Throws `BadInput` if it is not known here.
  explicit UdpFrames(int link_type);

  /// Nothing unless the frame completes a datagram. The payload lasts as long as the frame, and
  /// until the next call.
  std::optional<std::span<const std::byte>> payload_in(std::span<const std::byte> frame);

 private:
  /// Both return a UDP header and what follows it, or nothing.
  std::span<const std::byte> from_ipv4(std::span<const std::byte> packet);
  std::span<const std::byte> join(std::span<const std::byte> header,
                                  std::span<const std::byte> part);

  std::size_t link_bytes_ = 0;
  std::optional<std::size_t> protocol_at_;  ///< Of the link header's EtherType, if it has one.
  std::vector<std::byte> joined_;
  std::size_t joined_id_ = 0;
};

}  // namespace penstock::vita49
