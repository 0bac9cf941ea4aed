#pragma once

#include <cstdint>

#include "pipeline/api/sink.hpp"

namespace penstock {

/// The loss of a file's records fails the run. That of live ones is only counted.
inline void count_loss(SinkHost& host, std::uint64_t records, bool has_files) {
  if (has_files) {
    host.count_failed(records);
  } else {
    host.count_lost(records);
  }
}

}  // namespace penstock
