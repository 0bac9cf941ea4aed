#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>

namespace penstock {

/// The open connections. When there are too many, the one that has had longest to send a request
/// or read its reply makes way, so silent and slow clients lock nobody out. Any thread may call.
class Connections {
 public:
  static constexpr std::size_t kMax = 128;

  enum class State : std::uint8_t {
    waiting,   ///< For the client to finish a request.
    served,    ///< By a route or a stream, which have limits of their own.
    replying,  ///< The client has yet to read.
    dismissed,
  };

  struct Connection {
    int socket = -1;
    State state = State::waiting;
    std::chrono::steady_clock::time_point since;
    std::list<Connection>::iterator place;
  };

  /// `socket` must stay open until `remove`.
  Connection& add(int socket);
  void remove(Connection& connection);
  void set_state(Connection& connection, State state);

  /// Until no request is being answered.
  void wait_for_quiet(std::chrono::milliseconds limit);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Connection> connections_;
};

}  // namespace penstock
