#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/api/source.hpp"

namespace penstock {

/// `cannot ACTION: ` and the text of `errno`.
SourceError system_failure(SourceState state, std::string_view action);

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes what a system call returned. If that failed, throws its `system_failure`.
  Descriptor(int fd, std::string_view action);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

/// Sleeps until there is something to read. A stop request wakes it.
class Waiter {
 public:
  explicit Waiter(const std::stop_token& stop);

  /// True if a read would not block, which is also so at the end of the input.
  bool wait(int input, std::int64_t timeout_ns) const;
  bool wait(const Descriptor& input, std::int64_t timeout_ns) const {
    return wait(input.get(), timeout_ns);
  }

 private:
  Descriptor wake_;
  std::stop_callback<std::function<void()>> on_stop_;
};

/// For a source that keeps its input open meanwhile. Its next block makes it `up` again.
void report_stall(Ingest& ingest, double timeout_s);

}  // namespace penstock
