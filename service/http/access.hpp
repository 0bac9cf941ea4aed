#pragma once

#include <cstdint>
#include <string>

#include "service/http/listener.hpp"
#include "service/http/message.hpp"

namespace penstock {

enum class Access : std::uint8_t {
  open,    ///< To whoever reaches the port.
  read,    ///< With the token or, if none is set, from this machine.
  change,  ///< With the token.
};

/// For a route that is not open: throws a `Refusal` unless the request may go on.
/// `token` is empty if none is set.
void check_access(Access access, const Request& request, const std::string& token,
                  const Listener& listener);

}  // namespace penstock
