#include "plugins/sources/descriptor.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {

SourceError system_failure(SourceState state, std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  return {state, concat("cannot ", action, ": ", cause)};
}

Descriptor::Descriptor(int fd, std::string_view action) : fd_(fd) {
  if (fd < 0) throw system_failure(SourceState::failed, action);
}

Descriptor::~Descriptor() {
  ::close(fd_);
}

Waiter::Waiter(const std::stop_token& stop)
    : wake_(::eventfd(0, EFD_CLOEXEC), "wait for input"),
      on_stop_(stop, [this] { ::eventfd_write(wake_.get(), 1); }) {}

bool Waiter::wait(int input, std::int64_t timeout_ns) const {
  std::array<pollfd, 2> watched{{{input, POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
  timeout_ns = std::max(timeout_ns, std::int64_t{0});
  const timespec timeout{timeout_ns / kNsPerSecond, timeout_ns % kNsPerSecond};
  while (::ppoll(watched.data(), watched.size(), &timeout, nullptr) < 0) {
    if (errno != EINTR) throw system_failure(SourceState::failed, "wait for input");
  }
  return watched[0].revents != 0;
}

void report_stall(Ingest& ingest, double timeout_s) {
  const std::string detail = concat("no data for ", timeout_s, " s");
  log(LogLevel::warn, "source \"", ingest.info().name, "\": stalled: ", detail);
  ingest.report(SourceState::stalled, detail);
}

}  // namespace penstock
