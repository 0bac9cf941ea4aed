#pragma once

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "pipeline/api/setting.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock {

struct UdpAddress {
  /// From `uri` and `interface`. Throws `SettingError`, and resolves nothing.
  explicit UdpAddress(const Setting& params);

  std::string host;
  std::string port;
  std::string interface;
};

/// A bound socket that receives datagrams in batches. Each has a buffer of its own here, but its
/// payload can be aimed somewhere else.
class UdpSocket {
 public:
  static constexpr std::size_t kBatch = 64;
  static constexpr std::size_t kMaxDatagramBytes = 65'536;

  /// Joins the group if the address is one. Throws `SourceError`.
  UdpSocket(const UdpAddress& address, std::size_t header_bytes);

  const Descriptor& descriptor() const { return socket_; }
  /// Such as `udp://127.0.0.1:5000, with a buffer of 8192 KiB`.
  std::string describe() const;

  /// The payload of the next batch's datagram `index` goes to `target`, as far as it fits. With an
  /// empty one, it stays behind its header.
  void aim(std::size_t index, std::span<std::byte> target);
  /// Does not wait. Returns the number of datagrams, which last until the next call.
  std::size_t receive();

  /// Whether the payload fills its target exactly.
  bool is_on_target(std::size_t index) const;
  /// Moves the payload from its target to behind its header. Returns the bytes copied.
  std::size_t fetch(std::size_t index);

  const std::byte* header(std::size_t index) const { return buffer(index); }
  /// Of a datagram that is on target or has been fetched. Empty if it is no longer than a header.
  std::span<const std::byte> payload(std::size_t index) const;
  /// The kernel's wrapping count of the datagrams that it had dropped when it queued this one.
  std::uint32_t drops_before(std::size_t index);
  /// The same count as it is now.
  std::uint32_t drops() const;

 private:
  struct Place;
  struct Message {
    std::array<iovec, 3> parts{};  ///< Header, target, and what is left over.
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint32_t))> control{};
  };

  UdpSocket(const Place& place, std::size_t header_bytes);
  std::byte* buffer(std::size_t index) const { return &(*buffers_)[index * kMaxDatagramBytes]; }
  std::size_t payload_bytes(std::size_t index) const;

  Descriptor socket_;
  std::size_t header_bytes_;
  /// Only the pages that datagrams reach count as memory.
  std::unique_ptr<std::array<std::byte, kBatch * kMaxDatagramBytes>> buffers_;
  std::array<Message, kBatch> messages_{};
  std::array<mmsghdr, kBatch> headers_{};
};

}  // namespace penstock
