#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "service/config/keys.hpp"
#include "service/run/control.hpp"

namespace httplib {
class Server;
}

namespace penstock {

class HttpServer {
 public:
  /// Takes the port, or throws. Connections wait until `serve`.
  explicit HttpServer(Address address);
  /// Waits for the requests in progress.
  ~HttpServer();

  /// With the port that was picked.
  std::string url() const;

  void serve(Control control);

 private:
  Address address_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace penstock
