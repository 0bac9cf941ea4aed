#include "plugins/sinks/recording/disk_watch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"
#include "plugins/sinks/recording/paths.hpp"

namespace penstock {
namespace {

/// Only a write tells of quotas, and of blocks that are kept for root.
std::error_code try_writing(const std::filesystem::path& folder) {
  std::error_code error = make_folder(folder);
  if (error) return error;
  std::string name = folder / ".penstock-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return {errno, std::generic_category()};
  ::unlink(name.c_str());
  if (::write(descriptor, "\n", 1) < 0) error.assign(errno, std::generic_category());
  ::close(descriptor);
  return error;
}

}  // namespace

DiskWatch::DiskWatch(std::string sink, std::filesystem::path folder)
    : sink_(std::move(sink)), folder_(std::move(folder)) {
  const std::error_code error = try_writing(folder_);
  if (error && !is_disk_trouble(error.value()))
    throw std::runtime_error(cannot_write_in(folder_, error));
  note(error);
}

bool DiskWatch::works() {
  return works_ || (steady_ns() >= next_check_ns_ && check());
}

bool DiskWatch::check() {
  note(try_writing(folder_));
  return works_;
}

void DiskWatch::note(std::error_code error) {
  if (error && works_) {
    log(LogLevel::error, "sink ", sink_, " is down: ", cannot_write_in(folder_, error));
  }
  if (!error && !works_) log(LogLevel::info, "sink ", sink_, " works again");
  works_ = !error;
  next_check_ns_ = steady_ns() + kNsPerSecond;
}

}  // namespace penstock
