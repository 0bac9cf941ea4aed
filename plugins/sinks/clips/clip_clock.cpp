#include "plugins/sinks/clips/clip_clock.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <ranges>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// Slewing moves both clocks alike, so they part only by steps. A smaller one harms no clip.
constexpr std::int64_t kLeastStepNs = 100'000'000;
/// How far a frame's `time` may be from the moment of its reading, as when frames are reordered.
constexpr std::int64_t kLeewayNs = kNsPerSecond;
constexpr std::size_t kMaxEras = 16;

struct Reading {
  std::int64_t steady_ns = 0;
  std::int64_t offset_ns = 0;
};

/// A thread that is preempted between the two clocks would see a step, so it reads them again.
Reading read_both() {
  for (;;) {
    const std::int64_t before_ns = steady_ns();
    const std::int64_t offset_ns = wall_ns() - before_ns;
    if (steady_ns() - before_ns < kLeastStepNs / 10) return {before_ns, offset_ns};
  }
}

}  // namespace

ClipClock::ClipClock() {
  const Reading now = read_both();
  // All of the past belongs to it, so that recordings keep their times.
  eras_.push_back({now.offset_ns, std::numeric_limits<std::int64_t>::min(), now.steady_ns});
}

std::int64_t ClipClock::time_of(const SourceInfo& source, std::int64_t time_ns,
                                std::optional<std::int64_t> pts_ns) {
  const std::lock_guard lock(mutex_);
  read_clock();
  const std::int64_t correction_ns = correction_of(time_ns);
  if (pts_ns) {
    const std::int64_t origin_ns = time_ns - *pts_ns;
    Known& known =
        sources_.try_emplace(source.instance, Known{origin_ns, correction_ns}).first->second;
    if (std::abs(origin_ns - known.origin_ns) > kLeastStepNs / 2) known.follows_clock = true;
  }
  const auto known = sources_.find(source.instance);
  const bool keeps_its_own = known != sources_.end() && !known->second.follows_clock;
  return time_ns + (keeps_its_own ? known->second.correction_ns : correction_ns);
}

void ClipClock::forget(const SourceInfo& source) {
  const std::lock_guard lock(mutex_);
  sources_.erase(source.instance);
}

void ClipClock::read_clock() {
  const Reading now = read_both();
  const std::int64_t last_read_ns = std::exchange(eras_.back().end_ns, now.steady_ns);
  if (std::abs(now.offset_ns - eras_.back().offset_ns) < kLeastStepNs) return;
  if (eras_.size() == kMaxEras) eras_.erase(eras_.begin() + 1);
  eras_.push_back({now.offset_ns, last_read_ns, now.steady_ns});
}

/// A record may come after the setting that followed its time. So a time is taken to be of the
/// latest era in which the clock showed it, or else of that in which it came nearest.
std::int64_t ClipClock::correction_of(std::int64_t time_ns) const {
  const auto distance_ns = [time_ns](const Era& era) {
    const std::int64_t at_ns = time_ns - era.offset_ns;
    return std::max(kLeewayNs, std::abs(at_ns - std::clamp(at_ns, era.begin_ns, era.end_ns)));
  };
  const Era era = std::ranges::min(std::views::reverse(eras_), {}, distance_ns);
  return eras_.front().offset_ns - era.offset_ns;
}

}  // namespace penstock
