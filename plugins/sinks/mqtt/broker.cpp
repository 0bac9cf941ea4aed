#include "plugins/sinks/mqtt/broker.hpp"

#include <glib.h>

#include <memory>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/mqtt/topic.hpp"

namespace penstock::mqtt {
namespace {

std::string check_client_id(const Setting& id) {
  if (id.text().empty()) return "must not be empty";
  return is_mqtt_text(id.text()) ? "" : kTextRule;
}

spool::Login login_of(Setting params, GUri* uri, bool uses_tls) {
  if (const char* user = g_uri_get_user(uri)) {
    if (params["username"].is_set()) throw SettingError("username", "is in the uri already");
    params.set("username", user);
  }
  if (const char* password = g_uri_get_password(uri)) {
    if (params["password"].is_set()) throw SettingError("password", "is in the uri already");
    params.set("password", password);
  }
  if (!is_mqtt_text(text_or_empty(params["username"]))) throw SettingError("username", kTextRule);
  return {params, uses_tls, "needs a uri with mqtts://"};
}

}  // namespace

std::vector<Param> broker_params() {
  std::vector<Param> params = spool::login_params();
  params.insert(params.begin(),
                Param::text("uri", "`mqtt://HOST[:PORT]`, or `mqtts://HOST[:PORT]` for TLS.")
                    .required()
                    .secret());
  params.insert(params.end(),
                {
                    Param::text("client_id", "By default a random one, which is kept in the spool.")
                        .check(check_client_id),
                    Param::choice("protocol", "The version of MQTT.", {"5", "3.1.1"}).preset("5"),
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
  const int usual_port = uses_tls ? 8883 : 1883;
  return {.host = g_uri_get_host(uri),
          .port = g_uri_get_port(uri) > 0 ? g_uri_get_port(uri) : usual_port,
          .uses_tls = uses_tls,
          .uses_mqtt5 = params["protocol"].text() == "5",
          .login = login_of(params, uri, uses_tls),
          .client_id = text_or_empty(params["client_id"]),
          .timeout_s = params["timeout_s"].real()};
}

std::string Broker::address() const {
  return host.find(':') == std::string::npos ? concat(host, ':', port)
                                             : concat('[', host, "]:", port);
}

}  // namespace penstock::mqtt
