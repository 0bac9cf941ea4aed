#pragma once

#include <algorithm>
#include <cstdint>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/source.hpp"

namespace penstock {

/// A shared group, a playlist's segment and the frames after a hitch in the network come all at
/// once, and would overflow the ring of a pipeline that has time for them. So a decoded frame may
/// wait for room: until it is due, and then for time that the frames before it have saved up. Each
/// saves half its duration, so under lasting overload the ring drops and its pictures stay recent.
class RingPacer {
 public:
  /// Before each commit of live input. `due_ns` is by `steady_ns`.
  void wait(Ingest& ingest, std::int64_t duration_ns, std::int64_t due_ns) {
    constexpr std::int64_t kMaxSavedNs = kNsPerSecond / 2;
    saved_ns_ = std::min(saved_ns_ + duration_ns / 2, kMaxSavedNs);
    const std::int64_t from_ns = std::max(steady_ns(), due_ns);
    ingest.media().wait_for_room(from_ns + saved_ns_);
    saved_ns_ -= std::clamp<std::int64_t>(steady_ns() - from_ns, 0, saved_ns_);
  }

 private:
  std::int64_t saved_ns_ = 0;
};

}  // namespace penstock
