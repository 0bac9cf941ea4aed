#pragma once

#include <cstdint>
#include <string_view>

#include "pipeline/api/log.hpp"
#include "pipeline/api/log_throttle.hpp"
#include "pipeline/api/sink.hpp"
#include "plugins/sinks/count_loss.hpp"

namespace penstock::spool {

/// Counts every loss of one kind, and logs one now and then. For one thread.
class Losses {
 public:
  void add(SinkHost& host, std::uint64_t records, bool has_files, std::string_view cause) {
    if (records == 0) return;
    count_loss(host, records, has_files);
    if (log_.is_due()) log(LogLevel::warn, "sink ", host.name(), " is losing records: ", cause);
  }

 private:
  LogThrottle log_{60 * kNsPerSecond};
};

}  // namespace penstock::spool
