#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace penstock {

/// Puts a GPU's clock on the host's, from the jobs themselves: none begins before it is launched,
/// and none is seen to end before it has. The second bound is tight, since completion is polled.
class DeviceClock {
 public:
  /// `launched_ns` and `seen_ns` are the host's; the other two the device's.
  void observe(std::int64_t launched_ns, std::int64_t begin_ns, std::int64_t end_ns,
               std::int64_t seen_ns) {
    // The offset may creep up by 100 parts per million, which is more than two crystals drift.
    constexpr std::int64_t kCreep = 10'000;
    const std::int64_t at_most = seen_ns - end_ns;
    const std::int64_t creep = (seen_ns - crept_until_ns_) / kCreep;
    crept_until_ns_ += creep * kCreep;
    const std::int64_t crept = offset_ns_ ? *offset_ns_ + creep : at_most;
    offset_ns_ = std::min(at_most, std::max(crept, launched_ns - begin_ns));
  }

  std::int64_t to_host(std::int64_t device_ns) const { return device_ns + offset_ns_.value_or(0); }

 private:
  std::optional<std::int64_t> offset_ns_;
  std::int64_t crept_until_ns_ = 0;
};

}  // namespace penstock
