#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "pipeline/api/log.hpp"
#include "plugins/media/packets/rate_limit.hpp"
#include "plugins/media/pool/decoder_pool.hpp"
#include "plugins/sources/timeline.hpp"

namespace penstock {

/// What a video source keeps from one playback to the next.
struct VideoState {
  Timeline timeline;
  media::RateLimit rate_limit;
  int rotate_degrees = 0;
  media::Choice choice = media::Choice::automatic;
  media::Rank rank = media::Rank::normal;

  /// Any thread. A loop or a reconnect does not repeat the reason.
  void warn_of_software(const SourceInfo& source, const std::string& reason) {
    const std::scoped_lock lock(told_mutex);
    if (std::exchange(told, reason) == reason) return;
    log(LogLevel::warn, "source \"", source.name, "\": decoding in software, since ", reason);
  }

  std::mutex told_mutex;
  std::string told;
};

}  // namespace penstock
