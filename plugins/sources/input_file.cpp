#include "plugins/sources/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "pipeline/api/log.hpp"
#include "pipeline/api/shown_path.hpp"
#include "pipeline/api/source.hpp"

namespace penstock {

void check_input_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || ::access(path.c_str(), R_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw SourceError(SourceState::failed, concat("cannot read ", shown_path(path), ": ", cause));
  }
  if (S_ISDIR(status.st_mode)) {
    throw SourceError(SourceState::failed,
                      path + " is a folder; name a file, or its files with a pattern such as *");
  }
  if (S_ISREG(status.st_mode) && status.st_size == 0) {
    throw SourceError(SourceState::failed, path + " is empty");
  }
}

OpenFile open_if_pipe(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return nullptr;
  return OpenFile(::fdopen(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC), "r"));
}

}  // namespace penstock
