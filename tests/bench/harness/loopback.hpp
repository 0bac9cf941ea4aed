#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "plugins/sources/descriptor.hpp"

namespace penstock::bench {

/// Binds an IPv4 socket to a free port of 127.0.0.1, and returns the port.
inline int bind_to_loopback(const Descriptor& socket) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket.get(), generic, size) != 0 || getsockname(socket.get(), generic, &size) != 0)
    throw system_failure(SourceState::failed, "find a free port on loopback");
  return ntohs(address.sin_port);
}

}  // namespace penstock::bench
