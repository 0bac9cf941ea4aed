#pragma once

#include <gio/gio.h>
#include <gst/gst.h>

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/input.hpp"
#include "plugins/sources/gstreamer/secrets.hpp"

namespace penstock::gst {

/// GIO keeps the TLS sessions of the whole process by server, and checks no certificate when it
/// resumes one. A source would thus trust whatever another has trusted, and `Server::fault` trusts
/// anything. This changes the environment, so it must come before there are other threads.
void forbid_tls_resumption();

/// An open connection.
struct Link {
  std::shared_ptr<GIOStream> stream;
  int socket = -1;  ///< It belongs to `stream`.
  bool has_tls = false;
};

/// The other end of one connection: how to log in to it, whether to trust it, and why it cannot be
/// reached. For input that has no server, it does nothing.
class Server {
 public:
  /// Reads `password_file` and `ca_file` anew, and tells `secrets` of the login. `input` outlives
  /// it. Throws `SourceError`.
  Server(const Input& input, Secrets& secrets);

  const Input& input() const { return input_; }
  Login login() const { return {input_.uri, username_, password_}; }

  /// For each source element, before it starts.
  void set_up(GstElement* source) const;

  /// Connects, and checks the server's certificate before anything is sent. Each step may take
  /// `timeout_s`. The link is empty if the server is silent in TLS. Throws `SourceError`.
  Link connect(GSocketConnectable* address, bool has_tls, unsigned timeout_s,
               const std::stop_token& stop) const;

  /// GStreamer says only that it failed to connect, or says nothing. This connects once more, for
  /// up to 2 s, to learn why. Nothing if that works.
  std::optional<SourceError> fault(const std::stop_token& stop) const;

 private:
  std::shared_ptr<GIOStream> shake_hands(GIOStream* socket, GSocketConnectable* address,
                                         GCancellable* cancel) const;

  const Input& input_;
  std::string username_;
  std::string password_;
  std::shared_ptr<GTlsDatabase> authorities_;  ///< Null for the system's.
};

}  // namespace penstock::gst
