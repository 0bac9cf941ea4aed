#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>

namespace penstock {

/// Owns an open file. `number` is negative if it could not be opened, and `errno` then says why.
struct OpenedPath {
  OpenedPath(const std::string& path, int flags)
      : number(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  OpenedPath(const OpenedPath&) = delete;
  OpenedPath& operator=(const OpenedPath&) = delete;
  ~OpenedPath() {
    if (number >= 0) ::close(number);
  }

  const int number;
};

}  // namespace penstock
