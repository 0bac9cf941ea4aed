#include "plugins/sinks/mqtt/courier.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <future>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::mqtt {
namespace {

using namespace std::chrono_literals;

constexpr auto kTurn = 100ms;
constexpr auto kFarewell = 250ms;
constexpr auto kFirstPause = 100ms;
constexpr auto kLongestPause = 3200ms;
/// What the library may hold. It keeps no more of that on the wire than the broker allows.
constexpr std::size_t kWindow = 128;
constexpr std::size_t kWindowBytes = 1 << 20;
constexpr int kMostHangUps = 5;

}  // namespace

Courier::Courier(Options options, Spool& spool, SinkHost& host)
    : options_(std::move(options)),
      spool_(spool),
      host_(host),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "start the thread that publishes"),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Courier::~Courier() {
  thread_.request_stop();
  wake();
}

void Courier::wake() {
  ::eventfd_write(bell_.get(), 1);
}

void Courier::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "mqtt");
  // A sink that is slow to close may still have its own courier out.
  std::unique_lock borrowing(spool_.borrower(), std::defer_lock);
  while (!borrowing.try_lock()) {
    if (stop.stop_requested()) return;
    sleep_unless(stop, kTurn);
  }
  while (!stop.stop_requested()) {
    const auto start = Clock::now();
    try {
      if (const auto connection = dial(stop)) deliver(*connection, stop);
    } catch (const std::exception& error) {
      note_down(error.what());
    }
    spool_.take_back();
    if (seen_up_.load() > start + kLongestPause) pause_ = 0ms;
    pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
    sleep_unless(stop, pause_);
  }
}

// Nothing interrupts a name's look-up, so it has a thread that can be left behind.
std::unique_ptr<Connection> Courier::dial(const std::stop_token& stop) {
  std::packaged_task task([broker = options_.broker, will = status("offline")] {
    return std::make_unique<Connection>(broker, will);
  });
  auto connection = task.get_future();
  std::thread(std::move(task)).detach();
  for (const auto start = Clock::now(); connection.wait_for(kTurn) != std::future_status::ready;) {
    if (stop.stop_requested()) return nullptr;
    if (is_overdue(start)) note_down("it does not answer");
  }
  return connection.get();
}

void Courier::deliver(Connection& connection, const std::stop_token& stop) {
  const auto exchange = [&](Clock::time_point owed_since) {
    if (is_overdue(owed_since)) throw std::runtime_error("it does not answer");
    connection.exchange(bell_.get(), kTurn);
    eventfd_t rings = 0;
    ::eventfd_read(bell_.get(), &rings);
  };
  for (const auto start = Clock::now(); !connection.is_accepted(); exchange(start)) {
    if (stop.stop_requested()) return;
  }
  if (!options_.status_topic.empty()) connection.send(status("online"), true);
  try {
    for (auto owed_since = Clock::now(); !stop.stop_requested();) {
      const bool was_idle = connection.unanswered() == 0;
      send_more(connection);
      if (connection.unanswered() == 0) note_up();
      if (take_answers(connection)) {
        owed_since = Clock::now();
        continue;
      }
      if (was_idle) owed_since = Clock::now();
      exchange(owed_since);
    }
    take_leave(connection);
  } catch (const HungUp& end) {
    take_answers(connection);  // Those that came with the failure.
    note_hang_up(connection, end);
    throw;
  } catch (const std::exception&) {
    take_answers(connection);
    hang_ups_ = 0;
    throw;
  }
}

void Courier::send_more(Connection& connection) {
  const bool is_wary = answered_ < singly_until_;
  if (is_wary && connection.unanswered() > 0) return;
  // Half a window at a time, since every read of the spool has a fixed cost.
  if (connection.unanswered() > kWindow / 2 || connection.unanswered_bytes() > kWindowBytes / 2) {
    return;
  }
  for (const Message& message : spool_.lend(is_wary ? 1 : kWindow / 2, kWindowBytes / 2)) {
    connection.send(message, options_.retain);
  }
}

bool Courier::take_answers(Connection& connection) {
  const std::size_t before = connection.unanswered();
  std::int64_t last = 0;
  while (const auto answer = connection.take_answer()) {
    last = std::max(last, answer->number);
    if (answer->refusal.empty()) continue;
    if (answer->number > 0) {
      refused_.add(host_, 1, answer->refusal);
    } else {
      log(LogLevel::warn, "sink ", host_.name(), ": cannot publish its status on ",
          options_.status_topic, ": ", answer->refusal);
    }
  }
  if (last > 0) {
    spool_.settle(answered_ = last);
    hang_ups_ = 0;
    note_up();
  }
  return connection.unanswered() < before;
}

void Courier::note_hang_up(const Connection& connection, const HungUp& end) {
  const std::int64_t number = connection.unanswered() > 0 ? connection.last_sent() : 0;
  if (number == 0) return;
  singly_until_ = std::max(singly_until_, number);
  hang_ups_ = connection.unanswered() == 1 ? hang_ups_ + 1 : 0;
  if (hang_ups_ < kMostHangUps) return;
  refused_.add(host_, 1, concat("one fails each time it is sent: ", end.what()));
  spool_.settle(answered_ = number);
  hang_ups_ = 0;
  pause_ = 0ms;
}

void Courier::take_leave(Connection& connection) {
  if (!options_.status_topic.empty()) connection.send(status("offline"), true);
  const auto deadline = Clock::now() + kFarewell;
  for (take_answers(connection); connection.unanswered() > 0; take_answers(connection)) {
    if (Clock::now() > deadline) return;  // The will says it instead.
    connection.exchange(-1, 10ms);
  }
  connection.disconnect();
}

Message Courier::status(const char* state) const {
  return {options_.status_topic, concat(R"({"state":")", state, R"("})")};
}

bool Courier::is_overdue(Clock::time_point since) const {
  return Clock::now() - since > std::chrono::duration<double>(options_.broker.timeout_s);
}

void Courier::note_up() {
  seen_up_ = Clock::now();
  if (state_.exchange(State::up) == State::up) return;
  logged_cause_.clear();
  host_.set_reachable(true);
  log(LogLevel::info, "sink ", host_.name(), ": connected to ", options_.broker.address(), " as ",
      options_.broker.client_id);
}

void Courier::note_down(const std::string& cause) {
  host_.set_reachable(false);
  if (cause != logged_cause_) {
    log(LogLevel::warn, "sink ", host_.name(), ": broker ", options_.broker.address(), ": ", cause);
  }
  logged_cause_ = cause;
  state_ = State::down;
}

}  // namespace penstock::mqtt
