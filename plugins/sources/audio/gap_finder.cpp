#include "plugins/sources/audio/gap_finder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// Matroska and FLV round timestamps to milliseconds.
constexpr double kRoundingS = 0.0015;
// A step beyond these is a new series of timestamps.
constexpr double kMaxStepBackS = 0.5;
constexpr double kMaxGapS = 3600;
/// What is remembered of jitter fades by 1/e in so much signal.
constexpr double kJitterMemoryS = 30;
/// No clock drifts by such a share.
constexpr double kMaxDrift = 0.01;
constexpr double kExactS = 1e-6;

bool is_whole_ms(double seconds) {
  return std::abs(std::remainder(seconds, 1e-3)) < kExactS;
}

}  // namespace

GapFinder::Verdict GapFinder::next(std::optional<std::int64_t> stamp_ns, std::uint64_t samples) {
  const double length_s = static_cast<double>(samples) / rate_hz_;
  const std::optional<double> start_s = stamp_ns ? to_seconds(*stamp_ns) : due_s_;
  if (!start_s) return {};
  const double step_s = *start_s - due_s_.value_or(*start_s);
  due_s_ = *start_s + length_s;
  // Two timestamps that are whole milliseconds apart are rounded alike, so a step there is real.
  const bool is_exact = is_whole_ms(last_length_s_) && is_whole_ms(step_s) && jitter_s_ < kExactS;
  signal_s_ += length_s;
  // What gets lost is a packet, which is about as long as its neighbours.
  const double packet_s = std::max(length_s, std::exchange(last_length_s_, length_s));

  if (step_s < -kMaxStepBackS || step_s > kMaxGapS) return {.restarts = true};
  if (step_s > std::max({is_exact ? 0 : kRoundingS, packet_s / 2, 3 * jitter_s_})) {
    return {.missing = static_cast<std::uint64_t>(std::llround(step_s * rate_hz_))};
  }
  shortfall_s_ += step_s;
  jitter_s_ *= std::exp(-length_s / kJitterMemoryS);
  // Only early buffers count: lateness is what a loss looks like, and would come to hide losses.
  jitter_s_ = std::max(jitter_s_, -step_s);
  return {};
}

void GapFinder::log_shortfall(const std::string& source, bool is_live) {
  const double slack_s = (is_live ? 1 : 0.02) + 2 * last_length_s_ + 3 * jitter_s_;
  if (shortfall_s_ <= slack_s + kMaxDrift * signal_s_ || std::exchange(has_warned_, true)) return;
  log(LogLevel::warn, "source \"", source, "\": its timestamps show that about ",
      std::round(100 * shortfall_s_ / (signal_s_ + shortfall_s_)),
      "% of its samples are missing, in steps too small to place, or that its rate is not ",
      rate_hz_, " Hz; its frequencies and times are wrong");
}

}  // namespace penstock
