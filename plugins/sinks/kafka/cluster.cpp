#include "plugins/sinks/kafka/cluster.hpp"

#include <algorithm>
#include <cctype>

#include "pipeline/api/log.hpp"
#include "plugins/sinks/kafka/producer.hpp"

namespace penstock::kafka {
namespace {

bool is_made_of(const std::string& text, std::string_view signs) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           signs.find(letter) != std::string_view::npos;
  });
}

std::string check_topic(const Setting& topic) {
  const std::string& name = topic.text();
  const bool is_valid =
      is_made_of(name, "._-") && name.size() <= 249 && name != "." && name != "..";
  return is_valid ? "" : "must be at most 249 letters, digits, dots, underscores and hyphens";
}

std::string check_broker(const Setting& broker) {
  return is_made_of(broker.text(), "._-:[], ") ? "" : "must be HOST:PORT; for TLS, set tls = true";
}

/// TOML makes nested tables of `linger.ms = 5`, and one key of `"linger.ms" = 5`. Both are meant.
void flatten(const Setting& table, const std::string& prefix, Properties& properties) {
  for (const auto& [key, value] : table.table()) {
    const std::string name = prefix + key;
    if (value.is<Setting::Table>()) {
      flatten(value, name + '.', properties);
    } else if (value.is<Setting::List>()) {
      throw SettingError("properties." + name, "must be text, a number, or true or false");
    } else if (value.is<bool>()) {
      properties.emplace_back(name, value.boolean() ? "true" : "false");
    } else if (value.is<std::string>()) {
      properties.emplace_back(name, value.text());
    } else {
      properties.emplace_back(name,
                              value.is<double>() ? concat(value.real()) : concat(value.integer()));
    }
  }
}

bool is_acks(const std::string& name) {
  return name == "acks" || name == "request.required.acks";
}

}  // namespace

std::vector<Param> cluster_params() {
  std::vector<Param> params = spool::login_params();
  params.insert(
      params.begin(),
      {Param::list("brokers", "Some of the cluster's brokers, each `HOST:PORT`.",
                   Param::text("", "").check(check_broker).secret())
           .range(1, 256)
           .or_single()
           .required(),
       Param::text("topic", "Where records go.").check(check_topic).preset("penstock"),
       Param::boolean("tls",
                      "Whether to use TLS. By default, if `ca_file` or `cert_file` is set.")});
  params.push_back(Param::map("properties", "librdkafka's own, such as `sasl.mechanism`.",
                              Param::any("", "").secret())
                       .secret());
  return params;
}

Cluster Cluster::from(const Setting& params) {
  const bool uses_tls = params["tls"].is_set()
                            ? params["tls"].boolean()
                            : params["ca_file"].is_set() || params["cert_file"].is_set();
  Cluster cluster{.topic = params["topic"].text(),
                  .uses_tls = uses_tls,
                  .login = spool::Login(params, uses_tls, "needs tls = true"),
                  .timeout_s = params["timeout_s"].real()};
  for (const Setting& broker : params["brokers"].list()) {
    cluster.brokers += concat(cluster.brokers.empty() ? "" : ",", broker.text());
  }
  flatten(params["properties"], "", cluster.given);
  for (const auto& [name, value] : cluster.given) {
    const bool hides_losses = (is_acks(name) && value == "0") ||
                              name == "delivery.report.only.error" || name == "transactional.id";
    const std::string complaint =
        hides_losses ? "would hide whether a record has arrived" : check_property(name, value);
    if (!complaint.empty()) throw SettingError("properties." + name, complaint);
  }
  return cluster;
}

Properties Cluster::properties() const {
  const std::string& user = login.credentials.username();
  // It keeps the order through the library's own retries, and needs every replica's answer.
  const bool is_idempotent = std::ranges::none_of(given, is_acks, &Properties::value_type::first);
  Properties all{
      {"bootstrap.servers", brokers},
      {"client.id", "penstock"},
      {"enable.idempotence", is_idempotent ? "true" : "false"},
      {"partitioner", "murmur2_random"},  // As Java's clients, so that a key has one partition.
      {"linger.ms", "2"},
      {"message.timeout.ms", concat(static_cast<int>(timeout_s * 1000))},
      {"security.protocol", concat(user.empty() ? "" : "sasl_", uses_tls ? "ssl" : "plaintext")}};
  if (!is_idempotent) all.emplace_back("max.in.flight", "1");
  if (!user.empty()) {
    all.insert(all.end(), {{"sasl.mechanism", "PLAIN"},
                           {"sasl.username", user},
                           {"sasl.password", login.credentials.password()}});
  }
  if (uses_tls) all.emplace_back("ssl.endpoint.identification.algorithm", "https");
  if (!login.ca_file.empty()) all.emplace_back("ssl.ca.location", login.ca_file);
  if (!login.cert_file.empty()) {
    all.insert(all.end(), {{"ssl.certificate.location", login.cert_file},
                           {"ssl.key.location", login.key_file},
                           {"ssl.key.password", "none"}});  // Or OpenSSL would ask the terminal.
  }
  all.insert(all.end(), given.begin(), given.end());
  return all;
}

}  // namespace penstock::kafka
