#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// Gives each `time` as it would be if nobody had set the system's clock since the sink was made.
/// Events, packets and samples meet on that scale, so setting the clock changes no clip. Any thread
/// may call it.
class ClipClock {
 public:
  ClipClock();

  /// With the `pts` of that time, it also learns whether the source follows the system's clock.
  std::int64_t time_of(const SourceInfo& source, std::int64_t time_ns,
                       std::optional<std::int64_t> pts_ns = std::nullopt);
  void forget(const SourceInfo& source);

 private:
  /// The system's clock from one setting to the next.
  struct Era {
    std::int64_t offset_ns = 0;  ///< From `steady_ns` to `wall_ns`.
    // By `steady_ns`. We only know that the clock was set between two readings, so eras overlap.
    std::int64_t begin_ns = 0;
    std::int64_t end_ns = 0;
  };

  /// A file's `time` is its `pts` plus a constant, whatever the clock does. So a source keeps its
  /// first correction until it shows that it is no file.
  struct Known {
    std::int64_t origin_ns = 0;  ///< Its first `time` less `pts`.
    std::int64_t correction_ns = 0;
    bool follows_clock = false;
  };

  // With the lock held.
  void read_clock();
  std::int64_t correction_of(std::int64_t time_ns) const;

  std::mutex mutex_;
  std::vector<Era> eras_;                   ///< Oldest first. The very first is always kept.
  std::map<std::uint64_t, Known> sources_;  ///< By `SourceInfo::instance`.
};

}  // namespace penstock
