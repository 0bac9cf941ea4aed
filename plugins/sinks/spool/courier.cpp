#include "plugins/sinks/spool/courier.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock::spool {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstPause = 100ms;
constexpr auto kLongestPause = 3200ms;

}  // namespace

Courier::Courier(Transport& transport, Spool& spool, SinkHost& host)
    : transport_(transport),
      spool_(spool),
      host_(host),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "start the thread that delivers"),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

Courier::~Courier() {
  thread_.request_stop();
  wake();
}

void Courier::wake() {
  ::eventfd_write(bell_.get(), 1);
}

void Courier::clear_bell() const {
  eventfd_t rings = 0;
  ::eventfd_read(bell_.get(), &rings);
}

void Courier::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "courier");
  // A sink that is slow to close may still have its own courier out.
  std::unique_lock borrowing(spool_.borrower(), std::defer_lock);
  while (!borrowing.try_lock()) {
    if (stop.stop_requested()) return;
    sleep_unless(stop, kTurn);
  }
  while (!stop.stop_requested()) {
    const auto start = Clock::now();
    try {
      transport_.carry(*this, stop);
    } catch (const std::exception& error) {
      note_down(error.what());
    }
    spool_.take_back();
    if (seen_up_.load() > start + kLongestPause) pause_ = 0ms;
    pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
    sleep_unless(stop, pause_);
  }
}

std::vector<Message> Courier::wait_for_messages(std::size_t max_count, std::size_t max_bytes) {
  clear_bell();
  spool_.take_back();
  std::vector<Message> messages = spool_.lend(max_count, max_bytes);
  if (messages.empty()) {
    pollfd ring{.fd = bell(), .events = POLLIN};
    ::poll(&ring, 1, static_cast<int>(kTurn.count()));
  }
  auto sound = messages.begin();
  for (; sound != messages.end() && sound->is_garbled; ++sound) {
    set_aside(sound->number, "damaged in the spool");
    spool_.settle(sound->number);
  }
  return {std::make_move_iterator(sound), std::make_move_iterator(std::ranges::find(
                                              sound, messages.end(), true, &Message::is_garbled))};
}

void Courier::set_aside(std::int64_t number, const std::string& cause) {
  const std::string path = spool_.keep_refused(number);
  refused_.add(host_, 1, spool_.may_be_of_file(number),
               path.empty() ? cause : concat(cause, "; it is set aside in ", path));
}

void Courier::note_up(const std::string& detail) {
  seen_up_ = Clock::now();
  if (state_.exchange(State::up) == State::up) return;
  logged_cause_.clear();
  host_.set_reachable(true);
  log(LogLevel::info, "sink ", host_.name(), ": delivers to ", transport_.receiver(), detail);
}

void Courier::note_down(const std::string& cause) {
  host_.set_reachable(false);
  if (cause != logged_cause_) {
    log(LogLevel::warn, "sink ", host_.name(), ": ", transport_.receiver(), ": ", cause);
  }
  logged_cause_ = cause;
  state_ = State::down;
}

}  // namespace penstock::spool
