#include "plugins/sources/samples/rate_check.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <utility>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr double kWindowS = 1.5;
constexpr double kFastShare = 0.02;
/// It is wider, since a program that sleeps between packets falls behind by a few percent.
constexpr double kSlowShare = 0.07;
constexpr std::size_t kLeastPackets = 5;

}  // namespace

std::optional<double> RateCheck::add(std::uint64_t samples, std::int64_t now_ns) {
  const double signal_s = static_cast<double>(samples + std::exchange(skipped_, 0)) / declared_hz_;
  if (has_told_) return std::nullopt;
  if (!first_ns_) {
    first_ns_ = now_ns;
    return std::nullopt;
  }
  const double now_s = to_seconds(now_ns - *first_ns_);
  const double waited_s = now_s - std::exchange(last_s_, now_s);
  lead_s_ += signal_s - waited_s;

  Window& window = windows_.back();
  window.least_lead_s = std::min(window.least_lead_s, lead_s_);
  ++window.packets;
  window.slow_packets += signal_s < waited_s * (1 - kSlowShare / 2) ? 1 : 0;
  if (now_s - window.start_s < kWindowS || window.packets < kLeastPackets) return std::nullopt;

  if (++whole_windows_ >= windows_.size() && (is_fast(now_s) || is_slow(now_s))) {
    has_told_ = true;
    // The first window may hold the burst with which the stream began.
    const Window& second = windows_[1];
    return declared_hz_ * (1 + (lead_s_ - second.start_lead_s) / (now_s - second.start_s));
  }
  std::shift_left(windows_.begin(), windows_.end(), 1);
  windows_.back() = {.start_s = now_s, .start_lead_s = lead_s_, .least_lead_s = lead_s_};
  return std::nullopt;
}

/// A burst only raises the lead for a while, so each window's least counts. A sender that catches
/// up after a pause is fast too, but never gets ahead of where it began.
bool RateCheck::is_fast(double now_s) const {
  const auto gain = [this](std::size_t index) {
    const Window& before = windows_[index - 1];
    return (windows_[index].least_lead_s - before.least_lead_s) /
           (windows_[index].start_s - before.start_s);
  };
  double least = gain(1);
  double most = least;
  for (std::size_t index = 2; index < windows_.size(); ++index) {
    least = std::min(least, gain(index));
    most = std::max(most, gain(index));
  }
  return least > kFastShare && most < 3 * least && lead_s_ > kFastShare * now_s;
}

/// Pauses and unseen losses lower the lead too, but between them packets come at the right pace.
bool RateCheck::is_slow(double now_s) const {
  Window later{.start_s = now_s, .start_lead_s = lead_s_};
  for (auto window = windows_.rbegin(); window != windows_.rend(); later = *window++) {
    const double lost_s = window->start_lead_s - later.start_lead_s;
    if (lost_s < kSlowShare * (later.start_s - window->start_s)) return false;
    if (4 * window->slow_packets < 3 * window->packets) return false;
  }
  return true;
}

void RateCheck::restart() {
  if (!has_told_) *this = RateCheck(declared_hz_);
}

std::string wrong_rate_text(double measured_hz, double declared_hz) {
  const double unit = std::pow(10, std::floor(std::log10(measured_hz)) - 2);
  return concat(std::setprecision(12), "gets about ", std::round(measured_hz / unit) * unit,
                " samples a second, so its rate is not the declared ", declared_hz,
                " Hz and its frequencies and times are wrong");
}

}  // namespace penstock
