#include "plugins/stages/settling.hpp"

#include <algorithm>

namespace penstock {
namespace {

/// Of a high pass's corner. Its sections glide for 1.9 of them.
constexpr double kRisePeriods = 2.5;
/// A wave is too high by less than this, for a period or so as the corner passes it.
constexpr double kOvershoot = 1.5;
/// Gaps may come too often for a filter ever to settle. After so many waits in vain, its records
/// are the best that there will be, and a fault must not stay hidden.
constexpr int kMostWaits = 4;

}  // namespace

double rise_of(const Geometry& samples) {
  if (samples.low_hz <= 0) return 0;
  return kRisePeriods * kStoppedPart * samples.block.rate_hz / samples.low_hz;
}

Settling::Wait::Wait(double samples)
    : samples_(static_cast<std::int64_t>(std::min(std::ceil(samples), 1e15))) {}

std::int64_t Settling::Wait::left_at(std::int64_t position) const {
  return std::max<std::int64_t>(samples_ - position, 0);
}

bool Settling::Wait::marks(bool shows, std::int64_t position, std::int64_t samples) {
  const bool has_patience = waited_ < kMostWaits * samples_;
  waited_ = shows ? waited_ + std::min(left_at(position), samples) : 0;
  return shows && has_patience;
}

Settling::Settling(const Geometry& input, double lowest_hz)
    : ringing(input.settling + std::min(rise_of(input), 2 * kRisePeriods * input.block.rate_hz /
                                                            std::max(lowest_hz, 1e-9))),
      rising(input.settling + rise_of(input)) {}

void Settling::write(DataWriter& data, bool is_settling, bool is_rising, bool may_overshoot) {
  if (is_settling) {
    data.add("settling", true);
  } else if (is_rising) {
    data.add("rising", may_overshoot ? kOvershoot : 1.0);
  }
}

}  // namespace penstock
