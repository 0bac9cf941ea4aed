#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sinks/spool/login.hpp"

namespace penstock::mqtt {

/// The parameters that `Broker` reads, but for `timeout_s`.
std::vector<Param> broker_params();

/// Where the broker is, and how to talk to it.
struct Broker {
  /// Reads no file. Throws `SettingError`.
  static Broker from(const Setting& params);

  /// `HOST:PORT`, for messages.
  std::string address() const;

  std::string host;
  int port = 0;
  bool uses_tls = false;
  bool uses_mqtt5 = true;
  spool::Login login;
  std::string client_id;
  double timeout_s = 0;
};

}  // namespace penstock::mqtt
