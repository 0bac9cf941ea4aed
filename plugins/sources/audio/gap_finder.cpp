#include "plugins/sources/audio/gap_finder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/api/clock.hpp"

namespace penstock {
namespace {

/// Matroska and FLV round timestamps to milliseconds.
constexpr double kRoundingS = 0.0015;
// A step beyond these is a new series of timestamps.
constexpr double kMaxStepBackS = 0.5;
constexpr double kMaxGapS = 3600;
/// What is remembered of jitter fades by 1/e in so much signal.
constexpr double kJitterMemoryS = 30;

}  // namespace

GapFinder::Verdict GapFinder::next(std::optional<std::int64_t> stamp_ns, std::uint64_t samples) {
  const double length_s = static_cast<double>(samples) / rate_hz_;
  const std::optional<double> start_s = stamp_ns ? to_seconds(*stamp_ns) : due_s_;
  if (!start_s) return {};
  const double step_s = *start_s - due_s_.value_or(*start_s);
  due_s_ = *start_s + length_s;
  // What gets lost is a packet, which is about as long as its neighbours.
  const double packet_s = std::max(length_s, std::exchange(last_length_s_, length_s));

  if (step_s < -kMaxStepBackS || step_s > kMaxGapS) return {.restarts = true};
  if (step_s > std::max({kRoundingS, packet_s / 2, 3 * jitter_s_})) {
    return {.missing = static_cast<std::uint64_t>(std::llround(step_s * rate_hz_))};
  }
  jitter_s_ *= std::exp(-length_s / kJitterMemoryS);
  // Only early buffers count: lateness is what a loss looks like, and would come to hide losses.
  jitter_s_ = std::max(jitter_s_, -step_s);
  return {};
}

}  // namespace penstock
