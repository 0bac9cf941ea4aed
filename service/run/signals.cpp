#include "service/run/signals.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "service/monitor/logging.hpp"

namespace penstock {
namespace {

/// What the log gets when the process has no more time. With the deadline, it is within 5 s.
constexpr std::chrono::milliseconds kLastFlush(300);

std::atomic<int> stopped_by{0};
std::atomic<bool> hung_up{false};
std::atomic<bool> deadline_is_set{false};
std::atomic<int> status_at_deadline{0};

void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

void on_stop(int signal) {
  stopped_by = signal;
  exit_soon(0);
}

void on_deadline(int /*signal*/) {
  flush_log(kLastFlush);
  _exit(status_at_deadline);
}

/// The lines before a crash are the ones that explain it. The signal then takes its usual course.
void on_crash(int signal) {
  handle(signal, SIG_DFL);
  flush_log(kLastFlush);
  static_cast<void>(raise(signal));
}

void catch_crashes() {
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    struct sigaction present = {};
    sigaction(signal, nullptr, &present);
    // A sanitizer's handler stays.
    if (present.sa_handler == SIG_DFL) handle(signal, on_crash);
  }
}

void raise_status(int status) {
  if (status > status_at_deadline) status_at_deadline = status;
}

}  // namespace

void catch_signals() {
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
  handle(SIGALRM, on_deadline);
  handle(SIGHUP, [](int) { hung_up = true; });
  handle(SIGTERM, on_stop);
  handle(SIGINT, on_stop);
  catch_crashes();
}

int stop_signal() {
  return stopped_by;
}

bool take_hangup() {
  return hung_up.exchange(false);
}

// The kernel's timer needs no thread, lock or log of ours, any of which may be what is stuck.
void exit_soon(int status) {
  raise_status(status);
  if (deadline_is_set.exchange(true)) return;
  const itimerval timer{.it_value = {.tv_sec = 4, .tv_usec = 500'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void exit_after_log(int status) {
  raise_status(status);
  if (stopped_by == 0) {
    // Nobody has asked for haste, and only the log is left, so a slow reader gets more time.
    const itimerval off{};
    setitimer(ITIMER_REAL, &off, nullptr);
    deadline_is_set = false;
    if (stopped_by != 0) exit_soon(status);
  }
  flush_log();
  std::_Exit(status);
}

}  // namespace penstock
