#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/api/param.hpp"
#include "plugins/sources/gstreamer/credentials.hpp"

namespace penstock::mqtt {

/// The parameters that `Broker` reads.
std::vector<Param> broker_params();

/// Where the broker is, and how to talk to it.
struct Broker {
  /// Reads no file. Throws `SettingError`.
  static Broker from(const Setting& params);

  /// Throws if a file that a connection needs cannot be read.
  void check_files() const;
  /// `HOST:PORT`, for messages.
  std::string address() const;

  std::string host;
  int port = 0;
  bool uses_tls = false;
  bool uses_mqtt5 = true;
  Credentials credentials;
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
  std::string client_id;
  double timeout_s = 0;
};

}  // namespace penstock::mqtt
