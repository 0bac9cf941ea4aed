#include "plugins/sources/polled_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/input_file.hpp"

namespace penstock {
namespace {

Descriptor open_without_waiting(const FileOptions& file) {
  const std::string action = "read " + file.name;
  if (file.is_standard_input) return {::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), action};
  check_input_file(file.name);
  // Without O_NONBLOCK, opening a FIFO waits for its writer, and nothing could stop that.
  return {::open(file.name.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), action};
}

}  // namespace

FileOptions::FileOptions(const Setting& params)
    : is_standard_input(params["uri"].text() == "-"),
      name(is_standard_input ? "standard input" : params["uri"].text()),
      loop(params["loop"].boolean() && !is_standard_input),
      stall_timeout_s(params["stall_timeout_s"].real()) {}

PolledFile::PolledFile(const FileOptions& options, Ingest& ingest, const std::stop_token& stop,
                       std::function<void()> flush)
    : options_(options),
      ingest_(ingest),
      stop_(stop),
      flush_(std::move(flush)),
      input_(open_without_waiting(options)),
      waiter_(stop) {}

std::optional<std::size_t> PolledFile::length() const {
  struct stat status{};
  if (::fstat(input_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::optional<std::size_t> PolledFile::read(std::span<std::byte> room) {
  if (!waiter_.wait(input_, to_ns(options_.stall_timeout_s))) {
    flush_();
    if (!stop_.stop_requested() && !std::exchange(is_stalled_, true)) {
      report_stall(ingest_, options_.stall_timeout_s);
    }
    return std::nullopt;
  }
  if (const ssize_t bytes = ::read(input_.get(), room.data(), room.size()); bytes >= 0) {
    is_stalled_ = false;
    return bytes;
  }
  if (errno == EAGAIN || errno == EINTR) return std::nullopt;
  const SourceError failure = system_failure(SourceState::failed, "read " + options_.name);
  flush_();
  throw SourceError(failure);
}

}  // namespace penstock
