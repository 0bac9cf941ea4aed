#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "plugins/sinks/mqtt/broker.hpp"
#include "plugins/sinks/spool/message.hpp"

struct mosquitto;

namespace penstock::mqtt {

using spool::Message;

/// An end of a connection that a message may have caused. Silence, or a broker's word that it is
/// busy or closing, is none.
class HungUp : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One connection to a broker, for one thread at a time. Any failure throws, and ends it.
///
/// It is never reconnected: libmosquitto would resend its own copies of unanswered messages, beside
/// those from the spool. Nor does it use the library's loop, whose `select` cannot take the
/// descriptors above 1023 that a service with many cameras has.
class Connection {
 public:
  struct Answer {
    std::int64_t number = 0;
    std::string refusal;  ///< Empty if the broker took it. Sending it again would not help.
  };

  /// At start-up, before anything else in the process uses OpenSSL.
  static void prepare_libraries();

  /// Blocks while it looks the host up and tries its addresses, which may take minutes. A will with
  /// no topic is none.
  Connection(const Broker& broker, const Message& will);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Waits for the broker, or for the descriptor `bell`, and then reads and writes what it can.
  void exchange(int bell, std::chrono::milliseconds limit);
  bool is_accepted() const { return accepted_; }

  /// With QoS 1, once it is accepted.
  void send(const Message& message, bool retain);
  /// In the order of sending.
  std::optional<Answer> take_answer();
  /// Whether it has failed since the broker does not allow a record's topic.
  bool is_topic_denied() const { return is_topic_denied_; }
  std::size_t unanswered() const { return flights_.size(); }
  /// These two give a number, and there must be one unanswered.
  std::int64_t first_unanswered() const { return flights_.front().answer.number; }
  std::int64_t last_sent() const { return flights_.back().answer.number; }
  std::size_t unanswered_bytes() const { return flying_bytes_; }

  /// Makes the broker forget the will.
  void disconnect();

 private:
  struct Flight {
    Answer answer;
    std::size_t bytes = 0;
    int packet_id = 0;
    bool is_answered = false;
  };
  struct Destroy {
    void operator()(mosquitto* client) const;
  };

  void listen();
  void set_up_tls(const Broker& broker);
  /// Returns why the message can never be sent, if so.
  std::string publish(const Message& message, bool retain, int& packet_id);
  void on_connect(int reason);
  void on_answer(int packet_id, int reason);
  void check(int result) const;

  const bool uses_mqtt5_;
  bool accepted_ = false;
  /// From the callbacks, which must not throw, and know more than the library's results say.
  std::string failure_;
  bool blames_message_ = false;
  bool is_topic_denied_ = false;
  std::string library_errors_;
  std::deque<Flight> flights_;
  std::size_t flying_bytes_ = 0;
  std::unique_ptr<mosquitto, Destroy> client_;
};

}  // namespace penstock::mqtt
