#include "plugins/sinks/mqtt/connection.hpp"

#include <mosquitto.h>
#include <mqtt_protocol.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"

namespace penstock::mqtt {
namespace {

constexpr int kQos = 1;
constexpr int kLeastKeepAliveS = 5;  // libmosquitto refuses less.

const char* or_null(const std::string& text) {
  return text.empty() ? nullptr : text.c_str();
}

Connection& self(void* object) {
  return *static_cast<Connection*>(object);
}

/// Whether the broker objects to this very message, and not to the moment.
bool is_final(int reason) {
  return reason == MQTT_RC_TOPIC_NAME_INVALID || reason == MQTT_RC_PACKET_TOO_LARGE ||
         reason == MQTT_RC_PAYLOAD_FORMAT_INVALID;
}

/// Brokers give these for a message that they will never take, and for passing trouble too.
bool is_vague(int reason) {
  return reason == MQTT_RC_UNSPECIFIED || reason == MQTT_RC_IMPLEMENTATION_SPECIFIC;
}

}  // namespace

void Connection::Destroy::operator()(mosquitto* client) const {
  mosquitto_destroy(client);
}

void Connection::prepare_libraries() {
  // A thread that is still connecting at the exit would crash in what OpenSSL has freed by then.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  mosquitto_lib_init();  // It is not safe for threads, and fails only on Windows.
}

Connection::Connection(const Broker& broker, const Message& will) : uses_mqtt5_(broker.uses_mqtt5) {
  broker.login.check_files();
  client_.reset(mosquitto_new(or_null(broker.client_id), true, this));
  if (!client_) check(MOSQ_ERR_ERRNO);
  mosquitto* client = client_.get();
  listen();
  check(mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION,
                             uses_mqtt5_ ? MQTT_PROTOCOL_V5 : MQTT_PROTOCOL_V311));
  check(mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1));
  check(mosquitto_username_pw_set(client, or_null(broker.login.credentials.username()),
                                  or_null(broker.login.credentials.password())));
  if (!will.topic.empty()) {
    check(mosquitto_will_set(client, will.topic.c_str(), static_cast<int>(will.payload.size()),
                             will.payload.data(), kQos, true));
  }
  if (broker.uses_tls) set_up_tls(broker);
  // The call that does not block would try only the first address, such as ::1 for localhost.
  check(mosquitto_connect(client, broker.host.c_str(), broker.port,
                          std::max(static_cast<int>(broker.timeout_s), kLeastKeepAliveS)));
}

Connection::~Connection() = default;

void Connection::listen() {
  mosquitto* client = client_.get();
  mosquitto_connect_callback_set(
      client, [](mosquitto*, void* object, int reason) { self(object).on_connect(reason); });
  mosquitto_publish_v5_callback_set(
      client, [](mosquitto*, void* object, int packet_id, int reason, const mosquitto_property*) {
        self(object).on_answer(packet_id, reason);
      });
  mosquitto_disconnect_callback_set(client, [](mosquitto*, void* object, int reason) {
    if (reason < MQTT_RC_UNSPECIFIED) return;  // One of the library's own results.
    self(object).failure_ = concat("it hung up: ", mosquitto_reason_string(reason));
    self(object).blames_message_ = is_final(reason);
    self(object).is_topic_denied_ = reason == MQTT_RC_NOT_AUTHORIZED;
  });
  mosquitto_log_callback_set(client, [](mosquitto*, void* object, int level, const char* text) {
    if (level == MOSQ_LOG_ERR) self(object).library_errors_ += concat(' ', text);
  });
}

void Connection::set_up_tls(const Broker& broker) {
  // Without this OpenSSL would ask the terminal.
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  const bool trusts_system = broker.login.ca_file.empty();
  check(mosquitto_int_option(client_.get(), MOSQ_OPT_TLS_USE_OS_CERTS, trusts_system));
  // It takes a client's certificate only together with a file or a folder of authorities.
  check(mosquitto_tls_set(
      client_.get(), or_null(broker.login.ca_file), trusts_system ? "/etc/ssl/certs" : nullptr,
      or_null(broker.login.cert_file), or_null(broker.login.key_file), no_passphrase));
}

void Connection::exchange(int bell, std::chrono::milliseconds limit) {
  mosquitto* client = client_.get();
  // During a TLS handshake the library may want to write what it cannot send yet.
  const bool awaits_room = accepted_ && mosquitto_want_write(client);
  const auto events = static_cast<short>(POLLIN | POLLRDHUP | (awaits_room ? POLLOUT : 0));
  std::array<pollfd, 2> watched{{{mosquitto_socket(client), events, 0}, {bell, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), static_cast<int>(limit.count()));

  check(mosquitto_loop_read(client, 1));
  check(mosquitto_loop_write(client, 1));
  check(mosquitto_loop_misc(client));
  // The library goes on with a handshake whose socket has closed.
  if (!accepted_ && (watched[0].revents & (POLLRDHUP | POLLHUP | POLLERR))) {
    check(mosquitto_loop_read(client, 1));
    check(MOSQ_ERR_CONN_LOST);
  }
}

void Connection::send(const Message& message, bool retain) {
  Flight flight{.answer = {message.number}, .bytes = message.bytes()};
  flight.answer.refusal =
      message.is_garbled ? "damaged in the spool" : publish(message, retain, flight.packet_id);
  flight.is_answered = !flight.answer.refusal.empty();
  flying_bytes_ += flight.bytes;
  flights_.push_back(std::move(flight));
}

std::string Connection::publish(const Message& message, bool retain, int& packet_id) {
  const int result = mosquitto_publish(client_.get(), &packet_id, message.topic.c_str(),
                                       static_cast<int>(message.payload.size()),
                                       message.payload.data(), kQos, retain);
  if (result == MOSQ_ERR_OVERSIZE_PACKET || result == MOSQ_ERR_PAYLOAD_SIZE) {
    return concat(message.payload.size(), " bytes are more than the broker takes");
  }
  if (result == MOSQ_ERR_INVAL || result == MOSQ_ERR_MALFORMED_UTF8)
    return "the topic is not valid";
  check(result);
  return "";
}

std::optional<Connection::Answer> Connection::take_answer() {
  if (flights_.empty() || !flights_.front().is_answered) return std::nullopt;
  Answer answer = std::move(flights_.front().answer);
  flying_bytes_ -= flights_.front().bytes;
  flights_.pop_front();
  return answer;
}

void Connection::disconnect() {
  mosquitto_disconnect(client_.get());
}

void Connection::on_connect(int reason) {
  accepted_ = reason == 0;
  if (accepted_) return;
  failure_ = uses_mqtt5_ ? concat("it refuses the connection: ", mosquitto_reason_string(reason))
                         : mosquitto_connack_string(reason);
  if (reason == MQTT_RC_UNSUPPORTED_PROTOCOL_VERSION) failure_ += R"(; try protocol = "3.1.1")";
}

void Connection::on_answer(int packet_id, int reason) {
  const auto flight = std::ranges::find_if(flights_, [&](const Flight& each) {
    return !each.is_answered && each.packet_id == packet_id;
  });
  if (flight == flights_.end()) return;
  const bool is_status = flight->answer.number == 0;
  // A permission can be mended, so a record waits for it. A status would only hold the records up.
  if (is_final(reason) || (is_status && (is_vague(reason) || reason == MQTT_RC_NOT_AUTHORIZED))) {
    flight->answer.refusal = concat("the broker says: ", mosquitto_reason_string(reason));
  } else if (reason >= MQTT_RC_UNSPECIFIED) {
    failure_ = concat("it takes no record for now: ", mosquitto_reason_string(reason));
    blames_message_ = is_vague(reason);
    is_topic_denied_ = is_topic_denied_ || reason == MQTT_RC_NOT_AUTHORIZED;
    return;
  }
  flight->is_answered = true;
}

void Connection::check(int result) const {
  const int error = errno;
  if (blames_message_) throw HungUp(failure_);
  if (!failure_.empty()) throw std::runtime_error(failure_);
  if (result == MOSQ_ERR_SUCCESS) return;
  std::string cause;
  if (!library_errors_.empty()) {
    cause = (accepted_ ? "the connection failed:" : "cannot connect:") + library_errors_;
  } else if (result == MOSQ_ERR_ERRNO) {
    cause = std::generic_category().message(error);
  } else if (result == MOSQ_ERR_EAI) {
    cause = concat("cannot look the host up: ", gai_strerror(error));
  } else if (result == MOSQ_ERR_KEEPALIVE) {
    cause = "it does not answer";
  } else if (result == MOSQ_ERR_CONN_LOST || result == MOSQ_ERR_NO_CONN) {
    cause = "the connection was lost";
  } else {
    cause = mosquitto_strerror(result);
  }
  // Some versions take Mosquitto's own answer to a message that is too large for a protocol error.
  const bool has_ended = result == MOSQ_ERR_CONN_LOST || result == MOSQ_ERR_ERRNO ||
                         result == MOSQ_ERR_PROTOCOL || result == MOSQ_ERR_MALFORMED_PACKET;
  if (has_ended) throw HungUp(cause);
  throw std::runtime_error(cause);
}

}  // namespace penstock::mqtt
