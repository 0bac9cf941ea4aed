#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>

#include "plugins/sources/gstreamer/slot_allocator.hpp"

namespace penstock::gst {

/// After a hitch in the network a camera's frames come all at once, and would overflow the ring of
/// a pipeline that has time for them. So the decoder waits for earlier frames to be done with. It
/// has a small allowance of time for that, which lasting overload uses up, and then the ring drops.
class BurstGate {
 public:
  /// For `hold`.
  const std::shared_ptr<HeldCount>& held() const { return held_; }

  /// Before each commit.
  void wait(const std::stop_token& stop);

 private:
  std::shared_ptr<HeldCount> held_ = std::make_shared<HeldCount>(0);
  std::int64_t allowance_ns_ = 0;
  std::int64_t refilled_ns_ = 0;
};

}  // namespace penstock::gst
