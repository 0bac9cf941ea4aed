#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

#include "pipeline/api/sink.hpp"
#include "plugins/sinks/spool/losses.hpp"
#include "plugins/sinks/spool/spool.hpp"
#include "plugins/sinks/spool/transport.hpp"
#include "plugins/sources/descriptor.hpp"

namespace penstock::spool {

/// A thread that has a transport carry a spool's messages, oldest first, as often as it takes. A
/// message leaves the spool only when the receiver has answered it and all before it.
///
///     connecting ─► up ◄─► down       up: a record was answered, or there is none to send
///          └────────────────▲
class Courier {
 public:
  using Clock = std::chrono::steady_clock;
  /// The longest that a transport waits before it looks whether it must stop.
  static constexpr std::chrono::milliseconds kTurn{100};

  /// The arguments must outlive it.
  Courier(Transport& transport, Spool& spool, SinkHost& host);
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;
  ~Courier();

  // Any thread.
  /// There are new messages.
  void wake();
  bool is_down() const { return state_ == State::down; }
  /// Since it was last seen to be up, or since the start.
  Clock::duration silence() const { return Clock::now() - seen_up_.load(); }

  // For the transport.
  Spool& spool() const { return spool_; }
  const std::string& sink_name() const { return host_.name(); }
  /// It can be read after `wake`, until `clear_bell`.
  int bell() const { return bell_.get(); }
  void clear_bell() const;
  /// For one that sends a batch at a time: the oldest that are not settled, within the limits but
  /// at least one, or else none after a turn's wait. Those that the disk has garbled are counted.
  std::vector<Message> wait_for_messages(std::size_t max_count, std::size_t max_bytes);
  /// The receiver will never take this very message. It must still be settled.
  void set_aside(std::int64_t number, const std::string& cause);
  /// `detail` is for the log.
  void note_up(const std::string& detail = "");
  void note_down(const std::string& cause);
  /// The next try comes soon, as the cause of this failure has been removed.
  void hurry() { pause_ = {}; }

 private:
  enum class State : std::uint8_t { connecting, up, down };

  void run(const std::stop_token& stop);

  Transport& transport_;
  Spool& spool_;
  SinkHost& host_;
  Descriptor bell_;
  std::atomic<State> state_ = State::connecting;
  std::atomic<Clock::time_point> seen_up_ = Clock::now();
  std::string logged_cause_;
  std::chrono::milliseconds pause_{0};
  Losses refused_;
  std::jthread thread_;
};

}  // namespace penstock::spool
