#include "service/run/signals.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace penstock {
namespace {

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

}  // namespace

void catch_signals() {
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
  handle(SIGALRM, [](int) { _exit(status_at_deadline); });
  handle(SIGHUP, [](int) { hung_up = true; });
  handle(SIGTERM, on_stop);
  handle(SIGINT, on_stop);
}

int stop_signal() {
  return stopped_by;
}

bool take_hangup() {
  return hung_up.exchange(false);
}

// The kernel's timer needs no thread, lock or log of ours, any of which may be what is stuck.
void exit_soon(int status) {
  if (status > status_at_deadline) status_at_deadline = status;
  if (deadline_is_set.exchange(true)) return;
  const itimerval timer{.it_value = {.tv_sec = 4, .tv_usec = 500'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace penstock
