#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "service/config/keys.hpp"

namespace httplib {
class Server;
}

namespace penstock {

/// What the routes ask of the service. The functions are called on the server's threads.
struct HttpRoutes {
  std::string token;  ///< If empty, the routes that need one are refused.
  std::function<std::string()> metrics;
  std::function<std::string()> trouble;  ///< Empty if all is well.
  std::function<bool()> is_stopping;
  /// False if there is no such pipeline.
  std::function<bool(const std::string& pipeline, bool paused)> set_paused;
};

class HttpServer {
 public:
  /// Takes the port, or throws. Connections wait until `serve`.
  explicit HttpServer(Address address);
  /// Waits for the requests in progress.
  ~HttpServer();

  /// With the port that was picked.
  std::string url() const;

  void serve(HttpRoutes routes);

 private:
  Address address_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace penstock
