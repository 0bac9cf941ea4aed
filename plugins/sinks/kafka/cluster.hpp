#pragma once

#include <string>
#include <utility>
#include <vector>

#include "plugins/sinks/spool/login.hpp"

namespace penstock::kafka {

/// librdkafka's, by name. A later one replaces an earlier one.
using Properties = std::vector<std::pair<std::string, std::string>>;

/// The parameters that `Cluster` reads, but for `timeout_s`.
std::vector<Param> cluster_params();

/// Where the brokers are, and how to talk to them.
struct Cluster {
  /// Reads no file. Throws `SettingError`.
  static Cluster from(const Setting& params);

  /// For one connection. It reads the password.
  Properties properties() const;

  std::string brokers;
  std::string topic;
  bool uses_tls = false;
  spool::Login login;
  double timeout_s = 0;
  Properties given;
};

}  // namespace penstock::kafka
