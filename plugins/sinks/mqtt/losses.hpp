#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "pipeline/api/log.hpp"
#include "pipeline/api/sink.hpp"

namespace penstock::mqtt {

/// Counts every loss of one kind, and logs one now and then. For one thread.
class Losses {
 public:
  void add(SinkHost& host, std::uint64_t records, std::string_view cause) {
    if (records == 0) return;
    host.count_lost(records);
    const auto now = std::chrono::steady_clock::now();
    if (now < quiet_until_) return;
    quiet_until_ = now + std::chrono::minutes(1);
    log(LogLevel::warn, "sink ", host.name(), " is losing records: ", cause);
  }

 private:
  std::chrono::steady_clock::time_point quiet_until_;
};

}  // namespace penstock::mqtt
