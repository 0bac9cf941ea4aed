#include "plugins/sources/samples/vita49/locator.hpp"

#include <algorithm>
#include <cmath>

namespace penstock::vita49 {
namespace {

/// Timestamps that have agreed with the count for so many pairs are exact.
constexpr std::uint64_t kProof = 4;
constexpr double kFarShare = 0.2;

}  // namespace

std::uint64_t Locator::locate(const Packet& packet, std::size_t samples) {
  const std::uint64_t position = last_ ? last_->position + distance_to(packet) : 0;
  last_ = {position, samples, packet.count, packet.time};
  return position;
}

bool Locator::has_time() const {
  return last_ && !repeats_time_ && last_->time.counts != Timestamp::Fraction::none;
}

std::optional<double> Locator::other_rate_hz() const {
  if (pairs_ < 8 * kProof || 2 * far_pairs_ < pairs_ || samples_by_time_ <= 0) return std::nullopt;
  const double ratio = samples_by_count_ / samples_by_time_;
  return std::abs(ratio - 1) > kFarShare ? std::optional(rate_hz_ * ratio) : std::nullopt;
}

std::optional<double> Locator::samples_until(const Timestamp& time) const {
  using enum Timestamp::Fraction;
  const Timestamp& last = last_->time;
  if (time.counts == none || time.counts != last.counts) return std::nullopt;
  const auto fraction =
      static_cast<double>(static_cast<std::int64_t>(time.fraction - last.fraction));
  const double seconds =
      static_cast<std::int32_t>(time.seconds.value_or(0) - last.seconds.value_or(0));
  const double apart = time.counts == picoseconds ? (seconds * 1e12 + fraction) * rate_hz_ / 1e12
                       : time.counts == samples   ? seconds * rate_hz_ + fraction
                                                  : fraction;
  return std::clamp(apart, -0x1p52, 0x1p52);
}

std::int64_t Locator::distance_to(const Packet& packet) {
  constexpr unsigned kMostOvertaken = 3;
  const auto each = static_cast<double>(last_->samples);
  const unsigned counted = (packet.count - last_->count) % 16;
  const std::optional<double> by_time = samples_until(packet.time);
  repeats_time_ |= counted == 1 && by_time == 0;
  if (!by_time || repeats_time_) {
    const double packets = counted >= 16 - kMostOvertaken ? counted - 16.0 : counted;
    return std::llround(packets * each);
  }

  const double laps = std::round((*by_time / each - counted) / 16);
  const double by_count = (counted + 16 * laps) * each;
  const bool agree = std::abs(*by_time - by_count) < 1;
  if (counted == 1 && laps == 0) {
    jitters_ |= !agree && (pairs_ < kProof || *by_time < by_count);
    ++pairs_;
    far_pairs_ += std::abs(*by_time - each) > kFarShare * each ? 1 : 0;
    samples_by_count_ += each;
    samples_by_time_ += *by_time;
  }
  return std::llround(agree || jitters_ ? by_count : *by_time);
}

}  // namespace penstock::vita49
