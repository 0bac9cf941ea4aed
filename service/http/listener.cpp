#include "service/http/listener.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// The socket, or -1 and the cause in `error`.
int listen_at(const addrinfo& address, int& error) {
  const int yes = 1;
  const int no = 0;
  const int listening = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  setsockopt(listening, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(listening, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  if (bind(listening, address.ai_addr, address.ai_addrlen) == 0 &&
      listen(listening, SOMAXCONN) == 0) {
    return listening;
  }
  if (errno == EADDRINUSE || errno == EACCES) error = errno;
  close(listening);
  return -1;
}

Address address_of(int listening) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  getsockname(listening, address, &size);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), NI_MAXHOST, port.data(), NI_MAXSERV,
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

Listener::Listener(Address address) : address_(std::move(address)) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int unresolved =
      getaddrinfo(address_.host.c_str(), std::to_string(address_.port).c_str(), &hints, &found);
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  int error = EADDRNOTAVAIL;
  // A port that is taken must not be passed over for the name's address in the other family.
  for (; found && socket_ < 0 && error == EADDRNOTAVAIL; found = found->ai_next) {
    socket_ = listen_at(*found, error);
  }
  if (socket_ < 0) {
    const std::string cause =
        unresolved != 0 ? gai_strerror(unresolved) : std::generic_category().message(error);
    throw std::runtime_error(concat("cannot listen at ", url(), ": ", cause,
                                    "; choose another address with --listen, or \"\" for none"));
  }
  const Address bound = address_of(socket_);
  address_.port = bound.port;
  is_loopback_ = is_loopback_address(bound.host);
}

Listener::~Listener() {
  close(socket_);
}

std::string url_of(const Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return concat("http://", is_ipv6 ? "[" + address.host + "]" : address.host, ':', address.port);
}

bool is_numeric_address(const std::string& host) {
  in6_addr any{};
  return inet_pton(AF_INET, host.c_str(), &any) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &any) == 1;
}

bool is_loopback_address(const std::string& host) {
  in_addr four{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) {
    return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  in6_addr six{};
  return inet_pton(AF_INET6, host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

}  // namespace penstock
