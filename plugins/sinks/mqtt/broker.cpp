#include "plugins/sinks/mqtt/broker.hpp"

#include <glib.h>

#include <memory>

#include "pipeline/api/log.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sinks/mqtt/topic.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock::mqtt {
namespace {

std::string check_client_id(const Setting& id) {
  if (id.text().empty()) return "must not be empty";
  return is_mqtt_text(id.text()) ? "" : kTextRule;
}

Credentials credentials_of(Setting params, GUri* uri) {
  if (const char* user = g_uri_get_user(uri)) {
    if (params["username"].is_set()) throw SettingError("username", "is in the uri already");
    params.set("username", user);
  }
  if (const char* password = g_uri_get_password(uri)) {
    if (params["password"].is_set()) throw SettingError("password", "is in the uri already");
    params.set("password", password);
  }
  if (!is_mqtt_text(text_or_empty(params["username"]))) throw SettingError("username", kTextRule);
  return Credentials(params);
}

void check_file(const char* key, const std::string& path) {
  try {
    if (!path.empty()) check_input_file(path);
  } catch (const SourceError& error) {
    throw std::runtime_error(concat(key, ": ", error.what()));
  }
}

}  // namespace

std::vector<Param> broker_params() {
  std::vector<Param> params = credential_params();
  params.front().help = "The user to log in as.";
  params.insert(params.begin(),
                Param::text("uri", "`mqtt://HOST[:PORT]`, or `mqtts://HOST[:PORT]` for TLS.")
                    .required()
                    .secret());
  params.insert(
      params.end(),
      {
          Param::path("ca_file", "The authorities to trust, as PEM. By default, the system's."),
          Param::path("cert_file", "This client's certificate, as PEM."),
          Param::path("key_file", "That certificate's key, as PEM with no passphrase."),
          Param::text("client_id", "By default a random one, which is kept in the spool.")
              .check(check_client_id),
          Param::choice("protocol", "The version of MQTT.", {"5", "3.1.1"}).preset("5"),
          Param::real("timeout_s", "Connects anew when the broker owes an answer for this long.")
              .range(0.5, 3600)
              .preset(15.0),
      });
  return params;
}

Broker Broker::from(const Setting& params) {
  const std::unique_ptr<GUri, decltype(&g_uri_unref)> owner(
      g_uri_parse(params["uri"].text().c_str(), G_URI_FLAGS_HAS_PASSWORD, nullptr), g_uri_unref);
  GUri* uri = owner.get();
  const std::string_view scheme = uri ? g_uri_get_scheme(uri) : "";
  const bool uses_tls = scheme == "mqtts" || scheme == "ssl";
  const bool is_known = uses_tls || scheme == "mqtt" || scheme == "tcp";
  if (!is_known || !g_uri_get_host(uri) || !*g_uri_get_host(uri) || g_uri_get_port(uri) == 0) {
    throw SettingError("uri", "must be mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS");
  }
  // The rest of the password would pass for the host, and so reach the log and the name server.
  if (std::string_view(g_uri_get_host(uri)).find('@') != std::string_view::npos) {
    throw SettingError("uri", "has an @ in its user or password; write it as %40");
  }
  const std::string_view path = g_uri_get_path(uri);
  if (path.size() > 1 || g_uri_get_query(uri) || g_uri_get_fragment(uri)) {
    throw SettingError("uri", "must end with the host or port; the topic goes in topic");
  }
  for (const char* key : {"ca_file", "cert_file", "key_file"}) {
    if (params[key].is_set() && !uses_tls) throw SettingError(key, "needs a uri with mqtts://");
  }
  const bool has_cert = params["cert_file"].is_set();
  if (has_cert && !params["key_file"].is_set()) throw SettingError("cert_file", "needs key_file");
  if (!has_cert && params["key_file"].is_set()) throw SettingError("key_file", "needs cert_file");

  const int usual_port = uses_tls ? 8883 : 1883;
  return {.host = g_uri_get_host(uri),
          .port = g_uri_get_port(uri) > 0 ? g_uri_get_port(uri) : usual_port,
          .uses_tls = uses_tls,
          .uses_mqtt5 = params["protocol"].text() == "5",
          .credentials = credentials_of(params, uri),
          .ca_file = text_or_empty(params["ca_file"]),
          .cert_file = text_or_empty(params["cert_file"]),
          .key_file = text_or_empty(params["key_file"]),
          .client_id = text_or_empty(params["client_id"]),
          .timeout_s = params["timeout_s"].real()};
}

void Broker::check_files() const {
  check_file("ca_file", ca_file);
  check_file("cert_file", cert_file);
  check_file("key_file", key_file);
  credentials.password();
}

std::string Broker::address() const {
  return host.find(':') == std::string::npos ? concat(host, ':', port)
                                             : concat('[', host, "]:", port);
}

}  // namespace penstock::mqtt
