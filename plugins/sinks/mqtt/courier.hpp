#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "pipeline/api/sink.hpp"
#include "plugins/sinks/mqtt/connection.hpp"
#include "plugins/sinks/mqtt/losses.hpp"
#include "plugins/sinks/mqtt/spool.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock::mqtt {

/// A thread that carries a spool's messages to a broker, oldest first, and connects as often as it
/// takes. A message leaves the spool only when the broker has answered it and all before it.
///
/// A broker may answer a message that it will never take only by hanging up. So those that were on
/// their way at such an end are sent singly, and one that ends every connection is given up.
///
///     connecting ─► up ◄─► down       up: a record was answered, or there is none to send
///          └────────────────▲
class Courier {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    Broker broker;
    std::string status_topic;  ///< Empty for none.
    bool retain = false;
  };

  /// `spool` and `host` must outlive it.
  Courier(Options options, Spool& spool, SinkHost& host);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  /// Waits a quarter of a second at most for the last answers.
  ~Courier();

  // Any thread.
  /// There are new messages.
  void wake();
  bool is_down() const { return state_ == State::down; }
  /// Since it was last seen to be up, or since the start.
  Clock::duration silence() const { return Clock::now() - seen_up_.load(); }

 private:
  enum class State : std::uint8_t { connecting, up, down };

  void run(const std::stop_token& stop);
  /// Null if it is told to stop first.
  std::unique_ptr<Connection> dial(const std::stop_token& stop);
  void deliver(Connection& connection, const std::stop_token& stop);
  void send_more(Connection& connection);
  /// Returns whether there were any.
  bool take_answers(Connection& connection);
  /// Finds out, over several connections, whether one message is the cause.
  void note_hang_up(const Connection& connection, const HungUp& end);
  void take_leave(Connection& connection);
  Message status(const char* state) const;
  bool is_overdue(Clock::time_point since) const;
  void note_up();
  void note_down(const std::string& cause);

  const Options options_;
  Spool& spool_;
  SinkHost& host_;
  Descriptor bell_;
  std::atomic<State> state_ = State::connecting;
  std::atomic<Clock::time_point> seen_up_ = Clock::now();
  std::string logged_cause_;
  std::chrono::milliseconds pause_{0};
  std::int64_t answered_ = 0;      ///< The number of the last message that was.
  std::int64_t singly_until_ = 0;  ///< The number of the last message under suspicion.
  int hang_ups_ = 0;               ///< In a row, each with only the oldest message on its way.
  Losses refused_;
  std::jthread thread_;
};

}  // namespace penstock::mqtt
