#include "plugins/sources/samples/udp_socket.hpp"

#include <linux/sock_diag.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// A limit, not an allocation: memory is used only while datagrams wait.
constexpr int kReceiveBufferBytes = 64 << 20;

template <class T>
bool set_option(const Descriptor& socket, int level, int name, const T& value) {
  return ::setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
}

template <class T>
T get_option(const Descriptor& socket, int name) {
  T value{};
  socklen_t bytes = sizeof value;
  ::getsockopt(socket.get(), SOL_SOCKET, name, &value, &bytes);
  return value;
}

std::string uri_of(const std::string& host, const std::string& port) {
  const bool is_v6 = host.find(':') != std::string::npos;
  return concat("udp://", is_v6 ? concat('[', host, ']') : host, ':', port);
}

}  // namespace

UdpAddress::UdpAddress(const Setting& params) {
  const std::string& uri = params["uri"].text();
  const std::size_t start = uri.find("//") + 2;
  const std::size_t colon = std::max(uri.rfind(':'), start - 1);
  host = uri.substr(start, std::max(colon, start) - start);
  port = uri.substr(colon + 1);
  const bool is_v6 = host.starts_with('[') && host.ends_with(']');
  if (is_v6) host = host.substr(1, host.size() - 2);
  std::uint16_t number = 0;
  const auto parsed = std::from_chars(port.data(), port.data() + port.size(), number);
  if (host.empty() || host.find_first_of(is_v6 ? "/@" : "/@:") != std::string::npos ||
      parsed.ec != std::errc{} || parsed.ptr != port.data() + port.size()) {
    throw SettingError("uri",
                       "must be udp://HOST:PORT, where HOST is an address of this machine, "
                       "0.0.0.0 for all of them, or a multicast group");
  }
  if (params["interface"].is_set()) interface = params["interface"].text();
}

/// An address, resolved.
struct UdpSocket::Place {
  explicit Place(const UdpAddress& given) : uri(uri_of(given.host, given.port)) {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(given.host.c_str(), given.port.c_str(), &hints, &found)) {
      throw SourceError(SourceState::unreachable,
                        concat("cannot resolve ", given.host, ": ", ::gai_strerror(error)));
    }
    bytes = found->ai_addrlen;
    std::memcpy(&address, found->ai_addr, bytes);
    ::freeaddrinfo(found);

    if (!given.interface.empty()) {
      interface = ::if_nametoindex(given.interface.c_str());
      if (interface == 0) {
        throw system_failure(SourceState::unreachable, "use interface " + given.interface);
      }
    }
    if (address.ss_family == AF_INET) {
      is_group = IN_MULTICAST(ntohl(reinterpret_cast<sockaddr_in&>(address).sin_addr.s_addr));
    } else {
      auto& v6 = reinterpret_cast<sockaddr_in6&>(address);
      is_group = IN6_IS_ADDR_MULTICAST(&v6.sin6_addr);
      if (interface != 0) v6.sin6_scope_id = interface;
    }
    if (interface != 0 && !is_group) {
      throw SourceError(SourceState::failed,
                        concat("interface is for multicast, and ", given.host, " is no group"));
    }
  }

  std::string uri;
  sockaddr_storage address{};
  socklen_t bytes = 0;
  unsigned interface = 0;
  bool is_group = false;
};

UdpSocket::UdpSocket(const UdpAddress& address, std::size_t header_bytes)
    : UdpSocket(Place(address), header_bytes) {}

UdpSocket::UdpSocket(const Place& place, std::size_t header_bytes)
    : socket_(::socket(place.address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"),
      header_bytes_(header_bytes),
      buffers_(std::make_unique_for_overwrite<decltype(buffers_)::element_type>()) {
  // The first needs CAP_NET_ADMIN; the second is cut to net.core.rmem_max.
  if (!set_option(socket_, SOL_SOCKET, SO_RCVBUFFORCE, kReceiveBufferBytes)) {
    set_option(socket_, SOL_SOCKET, SO_RCVBUF, kReceiveBufferBytes);
  }
  set_option(socket_, SOL_SOCKET, SO_RXQ_OVFL, 1);
  // All who listen to a group get its datagrams, but a shared unicast port would give them to one.
  if (place.is_group) set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&place.address), place.bytes) != 0) {
    throw system_failure(SourceState::unreachable, "listen on " + place.uri);
  }
  if (place.is_group) {
    const int level = place.address.ss_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
    if (!set_option(socket_, level, MCAST_JOIN_GROUP, group_req{place.interface, place.address})) {
      throw system_failure(SourceState::unreachable, "join " + place.uri);
    }
  }
  for (std::size_t index = 0; index < kBatch; ++index) {
    Message& message = messages_[index];
    message.parts[0] = {buffer(index), header_bytes};
    headers_[index].msg_hdr = {.msg_iov = message.parts.data(),
                               .msg_iovlen = message.parts.size(),
                               .msg_control = message.control.data()};
    aim(index, {});
  }
}

std::string UdpSocket::describe() const {
  sockaddr_storage bound{};
  socklen_t bytes = sizeof bound;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&bound), &bytes);
  ::getnameinfo(reinterpret_cast<sockaddr*>(&bound), bytes, host.data(), host.size(), port.data(),
                port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return concat(uri_of(host.data(), port.data()), ", with a buffer of ",
                get_option<int>(socket_, SO_RCVBUF) / 1024, " KiB");
}

void UdpSocket::aim(std::size_t index, std::span<std::byte> target) {
  const std::size_t taken = header_bytes_ + target.size();
  messages_[index].parts[1] = {target.data(), target.size()};
  messages_[index].parts[2] = {buffer(index) + taken, kMaxDatagramBytes - taken};
}

std::size_t UdpSocket::receive() {
  for (mmsghdr& header : headers_) header.msg_hdr.msg_controllen = sizeof(Message::control);
  const int count = ::recvmmsg(socket_.get(), headers_.data(), kBatch, MSG_DONTWAIT, nullptr);
  if (count >= 0) return count;
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw system_failure(SourceState::failed, "receive");
}

std::size_t UdpSocket::payload_bytes(std::size_t index) const {
  return std::max<std::size_t>(headers_[index].msg_len, header_bytes_) - header_bytes_;
}

bool UdpSocket::is_on_target(std::size_t index) const {
  return payload_bytes(index) > 0 && payload_bytes(index) == messages_[index].parts[1].iov_len;
}

std::size_t UdpSocket::fetch(std::size_t index) {
  const iovec target = messages_[index].parts[1];
  const std::size_t bytes = std::min(payload_bytes(index), target.iov_len);
  if (bytes > 0) std::memcpy(buffer(index) + header_bytes_, target.iov_base, bytes);
  aim(index, {});
  return bytes;
}

std::span<const std::byte> UdpSocket::payload(std::size_t index) const {
  const iovec& part = messages_[index].parts[is_on_target(index) ? 1 : 2];
  return {static_cast<const std::byte*>(part.iov_base), payload_bytes(index)};
}

std::uint32_t UdpSocket::drops_before(std::size_t index) {
  std::uint32_t count = 0;  // The kernel leaves the message out while that is so.
  if (const cmsghdr* message = CMSG_FIRSTHDR(&headers_[index].msg_hdr)) {
    std::memcpy(&count, CMSG_DATA(message), sizeof count);
  }
  return count;
}

std::uint32_t UdpSocket::drops() const {
  using MemoryInfo = std::array<std::uint32_t, SK_MEMINFO_VARS>;
  return get_option<MemoryInfo>(socket_, SO_MEMINFO)[SK_MEMINFO_DROPS];
}

}  // namespace penstock
