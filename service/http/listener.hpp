#pragma once

#include <string>

#include "service/config/keys.hpp"

namespace penstock {

/// Such as `http://[::1]:9464`.
std::string url_of(const Address& address);

/// A listening TCP socket.
class Listener {
 public:
  /// Takes the port, or throws.
  explicit Listener(Address address);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int socket() const { return socket_; }
  const std::string& host() const { return address_.host; }
  /// With the port that was picked.
  std::string url() const { return url_of(address_); }
  /// Whether only this machine can reach it.
  bool is_loopback() const { return is_loopback_; }

 private:
  Address address_;
  int socket_ = -1;
  bool is_loopback_ = false;
};

/// Whether `host` is an address in digits, of either family, and so no name.
bool is_numeric_address(const std::string& host);

/// Whether `host` is a loopback address in digits, of either family.
bool is_loopback_address(const std::string& host);

}  // namespace penstock
