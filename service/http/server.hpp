#pragma once

#include <memory>
#include <string>

#include "service/http/listener.hpp"
#include "service/run/control.hpp"

namespace penstock {

/// Speaks HTTP, with a thread for each connection, and passes whole requests to `Routes`.
class HttpServer {
 public:
  /// Takes the port, or throws. Connections wait until `serve`.
  explicit HttpServer(Address address);
  /// Waits for the routes that are running, and a moment for clients to read.
  ~HttpServer();

  /// With the port that was picked.
  std::string url() const { return listener_.url(); }
  bool is_loopback() const { return listener_.is_loopback(); }

  void serve(Control control);

 private:
  class Daemon;

  Listener listener_;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace penstock
