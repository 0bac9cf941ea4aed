#include "service/http/connections.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace penstock {

Connections::Connection& Connections::add(int socket) {
  const std::lock_guard lock(mutex_);
  std::size_t open = 0;
  Connection* slowest = nullptr;
  for (Connection& each : connections_) {
    if (each.state == State::dismissed) continue;
    ++open;
    if (each.state != State::served && (!slowest || each.since < slowest->since)) slowest = &each;
  }
  if (open >= kMax && slowest) {
    slowest->state = State::dismissed;
    shutdown(slowest->socket, SHUT_RDWR);
  }
  const auto place = connections_.emplace(connections_.end());
  return *place = {.socket = socket, .since = std::chrono::steady_clock::now(), .place = place};
}

void Connections::remove(Connection& connection) {
  const std::lock_guard lock(mutex_);
  connections_.erase(connection.place);
  changed_.notify_all();
}

void Connections::set_state(Connection& connection, State state) {
  const std::lock_guard lock(mutex_);
  if (connection.state == State::dismissed) return;
  connection.state = state;
  connection.since = std::chrono::steady_clock::now();
  changed_.notify_all();
}

void Connections::wait_for_quiet(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit, [this] {
    return std::ranges::none_of(connections_, [](const Connection& each) {
      return each.state == State::served || each.state == State::replying;
    });
  });
}

}  // namespace penstock
