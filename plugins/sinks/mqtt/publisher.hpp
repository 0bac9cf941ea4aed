#pragma once

#include <memory>
#include <string>

#include "plugins/sinks/mqtt/connection.hpp"
#include "plugins/sinks/mqtt/topic.hpp"
#include "plugins/sinks/spool/courier.hpp"

namespace penstock::mqtt {

/// Carries a spool's messages to a broker.
///
/// A broker may answer a message that it will never take only by hanging up. So those that were on
/// their way at such an end are sent singly. It may also answer a missing permission so, and then
/// all would fail alike. So one is given up only if it still fails after a later one has passed.
class Publisher final : public spool::Transport {
 public:
  /// Throws `SettingError`.
  explicit Publisher(const Setting& params);

  std::string receiver() const override { return "broker " + broker_.address(); }
  void check_files() const override { broker_.login.check_files(); }
  std::string topic_of(const Record& record) const override;
  /// When it is told to stop, it waits a quarter of a second at most for the last answers.
  void carry(spool::Courier& courier, const std::stop_token& stop) override;

 private:
  using Clock = spool::Courier::Clock;

  /// Null if it is told to stop first.
  std::unique_ptr<Connection> dial(const std::stop_token& stop);
  void deliver(Connection& connection, const std::stop_token& stop);
  void send_more(Connection& connection);
  /// Gives it the topic that its record would get now.
  void readdress(Message& message) const;
  /// Sends a later message than the suspect ahead of it, and returns whether there was one.
  bool send_trial(Connection& connection);
  /// Returns whether there were any.
  bool take_answers(Connection& connection);
  /// Finds out, over several connections, whether one message is the cause.
  void note_hang_up(const Connection& connection, const HungUp& end);
  void take_leave(Connection& connection);
  Message status(const char* state) const;
  bool is_overdue(Clock::time_point since) const;
  void note_up();

  Broker broker_;
  const bool retain_;
  const TopicTemplate topic_;
  const TopicTemplate status_template_;

  // The courier's thread.
  spool::Courier* courier_ = nullptr;
  std::string status_topic_;       ///< Empty for none.
  std::int64_t answered_ = 0;      ///< The number of the last message that was.
  std::int64_t singly_until_ = 0;  ///< The number of the last message under suspicion.
  std::int64_t suspect_ = 0;       ///< The oldest message, which has ended connections alone...
  int hang_ups_ = 0;               ///< ...so many times in a row.
  std::int64_t trial_ = 0;         ///< The later one to try next.
  std::int64_t readdress_until_ =
      0;                           ///< The last message that was spooled when a topic was denied.
  bool has_trial_passed_ = false;  ///< On this connection.
};

}  // namespace penstock::mqtt
