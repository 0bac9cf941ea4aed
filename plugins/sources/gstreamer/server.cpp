#include "plugins/sources/gstreamer/server.hpp"

#include <mutex>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"

namespace penstock::gst {
namespace {

constexpr guint kProbeTimeoutS = 2;

template <class T>
std::shared_ptr<T> owned(T* object) {
  return object ? std::shared_ptr<T>(object, g_object_unref) : nullptr;
}

std::shared_ptr<GTlsDatabase> read_authorities(const std::string& path) {
  if (path.empty()) return nullptr;
  start();
  GError* raw_error = nullptr;
  // A database reads its file only when it is asked, and takes a bad one for an empty one.
  const bool is_pem = owned(g_tls_certificate_new_from_file(path.c_str(), &raw_error)) != nullptr;
  auto database = owned(is_pem ? g_tls_file_database_new(path.c_str(), &raw_error) : nullptr);
  const Handle<GError> error(raw_error);
  if (!database) throw SourceError(SourceState::failed, concat("ca_file: ", error->message));
  return database;
}

/// GIO's texts are of the form "Could not connect to HOST: CAUSE".
std::string_view cause_of(const GError& error) {
  const std::string_view text = error.message;
  const std::size_t colon = text.rfind(": ");
  return colon == std::string_view::npos ? text : text.substr(colon + 2);
}

const char* objection_to(GTlsCertificateFlags flaws) {
  if (flaws & G_TLS_CERTIFICATE_UNKNOWN_CA) return "is from an unknown authority; set ca_file";
  if (flaws & G_TLS_CERTIFICATE_BAD_IDENTITY) return "is for another host";
  if (flaws & G_TLS_CERTIFICATE_EXPIRED) return "has expired";
  if (flaws & G_TLS_CERTIFICATE_NOT_ACTIVATED) return "is not valid yet";
  return "is not valid";
}

bool system_trusts(GTlsConnection* tls, GSocketConnectable* address, GCancellable* cancel) {
  const auto system = owned(g_tls_backend_get_default_database(g_tls_backend_get_default()));
  GTlsCertificate* certificate = g_tls_connection_get_peer_certificate(tls);
  return system && certificate &&
         g_tls_database_verify_chain(system.get(), certificate,
                                     G_TLS_DATABASE_PURPOSE_AUTHENTICATE_SERVER, address, nullptr,
                                     G_TLS_DATABASE_VERIFY_NONE, cancel, nullptr) == 0;
}

}  // namespace

void forbid_tls_resumption() {
  static std::once_flag once;
  std::call_once(once, [] {
    constexpr const char* kVariable = "G_TLS_GNUTLS_PRIORITY";
    const gchar* users = g_getenv(kVariable);
    const char* priorities = users && *users ? users : "NORMAL:%COMPAT";  // GIO's own default.
    g_setenv(kVariable, concat(priorities, ":%NO_TICKETS").c_str(), TRUE);
  });
}

Server::Server(const Input& input, Secrets& secrets)
    : input_(input),
      username_(input.credentials.username()),
      password_(input.credentials.password()),
      authorities_(read_authorities(input.ca_file)) {
  if (username_.empty()) {
    username_ = input.login.username;
    password_ = input.login.password;
  }
  secrets.add(password_);
  if (input.is_remote()) secrets.add_url(input.uri);
}

void Server::set_up(GstElement* source) const {
  if (!username_.empty() && has_property(source, "user-pw")) {
    g_object_set(source, "user-id", username_.c_str(), "user-pw", password_.c_str(), nullptr);
  }
  if (authorities_ && has_property(source, "tls-database")) {
    g_object_set(source, "tls-database", authorities_.get(), nullptr);
  }
  if (!input_.verify_tls) {
    set_default(source, "tls-validation-flags", "0");
    set_default(source, "ssl-strict", "false");
  }
  if (factory_of(source) == "rtspsrc") {
    set_default(source, "latency", std::to_string(input_.latency_ms));
    if (input_.transport == "tcp") set_default(source, "protocols", "tcp");
    if (input_.transport == "udp") set_default(source, "protocols", "udp+udp-mcast");
  }
}

std::optional<SourceError> Server::fault(const std::stop_token& stop) const {
  const Protocol* protocol = protocol_of(input_.uri);
  if (!protocol) return std::nullopt;
  const auto address =
      owned(g_network_address_parse_uri(input_.uri.c_str(), protocol->port, nullptr));
  if (!address) return std::nullopt;
  try {
    connect(address.get(), protocol->has_tls, kProbeTimeoutS, stop);
  } catch (const SourceError& error) {
    return error;
  }
  return std::nullopt;
}

Link Server::connect(GSocketConnectable* address, bool has_tls, unsigned timeout_s,
                     const std::stop_token& stop) const {
  const auto cancel = owned(g_cancellable_new());
  const std::stop_callback on_stop(stop, [&cancel] { g_cancellable_cancel(cancel.get()); });
  const auto client = owned(g_socket_client_new());
  g_socket_client_set_timeout(client.get(), timeout_s);
  GError* raw_error = nullptr;
  const auto plain =
      owned(G_IO_STREAM(g_socket_client_connect(client.get(), address, cancel.get(), &raw_error)));
  if (const Handle<GError> error(raw_error); error) {
    throw SourceError(
        SourceState::unreachable,
        concat(error->domain == G_RESOLVER_ERROR ? "cannot find the host: " : "cannot connect: ",
               cause_of(*error)));
  }
  GSocket* socket = g_socket_connection_get_socket(G_SOCKET_CONNECTION(plain.get()));
  Link link{has_tls ? shake_hands(plain.get(), address, cancel.get()) : plain,
            g_socket_get_fd(socket), has_tls};
  if (link.stream) g_socket_set_timeout(socket, 0);
  return link;
}

/// Shakes hands whatever the certificate is, and then says what is wrong with that.
std::shared_ptr<GIOStream> Server::shake_hands(GIOStream* socket, GSocketConnectable* address,
                                               GCancellable* cancel) const {
  GError* raw_error = nullptr;
  auto stream = owned(g_tls_client_connection_new(socket, address, &raw_error));
  GTlsConnection* tls = G_TLS_CONNECTION(stream.get());
  if (tls) {
    if (authorities_) g_tls_connection_set_database(tls, authorities_.get());
    g_signal_connect(tls, "accept-certificate", G_CALLBACK(+[] { return gboolean{TRUE}; }),
                     nullptr);
    g_tls_connection_handshake(tls, cancel, &raw_error);
  }
  const Handle<GError> error(raw_error);
  if (g_error_matches(error.get(), G_IO_ERROR, G_IO_ERROR_TIMED_OUT)) return nullptr;
  if (error) throw SourceError(SourceState::unreachable, concat("TLS fails: ", cause_of(*error)));
  if (!input_.verify_tls) return stream;
  const GTlsCertificateFlags flaws = g_tls_connection_get_peer_certificate_errors(tls);
  if (flaws == 0 && g_tls_connection_get_peer_certificate(tls)) return stream;
  // For RTSP, `ca_file` adds to the system's authorities. For HTTP it takes their place.
  if (authorities_ && is_live_scheme(input_.uri) && system_trusts(tls, address, cancel))
    return stream;
  throw SourceError(SourceState::unauthorized,
                    concat("the server's certificate ", objection_to(flaws)));
}

}  // namespace penstock::gst
