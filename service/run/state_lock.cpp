#include "service/run/state_lock.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "service/run/saved_sources.hpp"

namespace penstock {
namespace {

/// All runs of one file have the same default folder without anybody having asked for that. They
/// may run side by side while they can save no source and have none, since progress and spools have
/// locks of their own.
bool needs_lock(const ServiceConfig& service) {
  return !service.has_default_state_dir || service.has_token() ||
         has_saved_sources(service.state_dir);
}

/// A process in another container or on another machine has no number here.
std::string holder_of(int file) {
  flock held{.l_type = F_WRLCK};
  const bool is_known = fcntl(file, F_GETLK, &held) == 0 && held.l_pid > 0;
  return is_known ? concat("process ", held.l_pid) : "another process";
}

}  // namespace

StateLock::~StateLock() {
  if (file_ >= 0) close(file_);
}

void StateLock::take_for(const ServiceConfig& service) {
  if (file_ >= 0 || !needs_lock(service)) return;
  const std::string& folder = service.state_dir;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  // Anybody who could read it could hold it, and so keep the service from starting.
  const int file = open((folder + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  const flock whole{.l_type = F_WRLCK};
  if (file >= 0 && fcntl(file, F_SETLK, &whole) == 0) {
    file_ = file;
    return;
  }
  const int cause = errno;
  if (file >= 0) {
    const std::string holder = holder_of(file);
    close(file);
    if (cause == EAGAIN || cause == EACCES) {
      throw std::runtime_error(concat("the state_dir ", folder, " is in use by ", holder,
                                      " with the same shard index; stop that one, or give each its "
                                      "own state_dir or --shard-index"));
    }
  }
  // Where nothing can be saved, nothing can be lost.
  if (faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) != 0) return;
  log(LogLevel::warn, "cannot lock ", folder, "/lock: ", std::generic_category().message(cause),
      "; a second process with this state_dir would not be refused");
}

}  // namespace penstock
