#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/memory/picture_pool.hpp"

namespace penstock {

/// Gives a device back the memory that a rush has left idle. It has its own thread, since freeing
/// waits for the device.
class Trimmer {
 public:
  /// Freeing a chunk holds up other threads' launches until the jobs in flight are over, and for
  /// 5 ms more if it is pinned. So each arena loses at most one in a `tick_ns`.
  Trimmer(std::vector<std::shared_ptr<Arena>> arenas, std::shared_ptr<PicturePool> pictures,
          std::int64_t tick_ns = kNsPerSecond);

 private:
  std::jthread thread_;
};

}  // namespace penstock
