#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "plugins/sinks/spool/login.hpp"

namespace penstock::webhook {

/// Where to post, and as whom.
struct Endpoint {
  /// Reads no file. Throws `SettingError`.
  static Endpoint from(const Setting& params);

  std::string uri;     ///< Any part of it but the host may be a secret.
  std::string server;  ///< `HOST:PORT`, for messages.
  std::vector<std::string> headers;
  spool::Login login;
  double timeout_s = 0;
};

/// Posts JSON over a connection that it keeps. For one thread at a time.
class Client {
 public:
  struct Answer {
    long status = 0;
    std::chrono::seconds retry_after{0};
  };

  /// At start-up, before there are other threads.
  static void prepare_library();

  explicit Client(const Endpoint& endpoint);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// Nothing if it was told to stop and the answer did not come soon after. Throws, with the cause,
  /// if there is none.
  std::optional<Answer> post(const std::string& json, const std::stop_token& stop);

 private:
  struct Handles;

  std::unique_ptr<Handles> handles_;
};

}  // namespace penstock::webhook
