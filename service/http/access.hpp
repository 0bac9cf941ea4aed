#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "service/http/listener.hpp"
#include "service/http/message.hpp"

namespace penstock {

enum class Access : std::uint8_t {
  open,    ///< To whoever reaches the port.
  scrape,  ///< With the token, if one is set.
  /// With the token or, if none is set, with the read token from this machine. The cookie stands in
  /// for either, since `<img>` and `<video>` cannot send a header.
  read,
  renew,   ///< As `read`, but the cookie does not do, and the reply brings it.
  change,  ///< With the token.
};

/// Decides who may use a route. Any thread may call it.
class Guard {
 public:
  /// `read_token` is called only if no token is set. `listener` must outlive the guard.
  Guard(const Listener& listener, std::function<std::string()> read_token)
      : listener_(listener), read_token_(std::move(read_token)) {}

  /// Throws a `Refusal` unless the request may go on, and returns headers for its reply.
  /// `token` is empty if none is set.
  Pairs admit(Access access, const Request& request, const std::string& token, std::int64_t now_ns);

 private:
  /// A value of the cookie. Browsers send cookies to every port of a host, so it is not the token,
  /// opens only reads, and soon lapses.
  struct Pass {
    std::string value;
    std::string token;  ///< It lapses also when this changes.
    std::int64_t ends_ns = 0;
  };

  std::string current_pass(const std::string& token, std::int64_t now_ns);
  bool bears_pass(const Request& request, const std::string& token, std::int64_t now_ns);

  const Listener& listener_;
  const std::function<std::string()> read_token_;
  std::mutex mutex_;
  std::array<Pass, 2> passes_;  ///< The newer first.
};

}  // namespace penstock
