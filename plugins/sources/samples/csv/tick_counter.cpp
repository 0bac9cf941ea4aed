#include "plugins/sources/samples/csv/tick_counter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace penstock::csv {

std::size_t TickCounter::look_ahead() const {
  return static_cast<std::size_t>(std::clamp(4 * tick_ / step_, 256.0, 1e5));
}

std::uint64_t TickCounter::missing_before(std::uint64_t row, std::span<const double> times) {
  const auto rows = static_cast<double>(row - std::exchange(row_, row));
  const std::optional<double> last = std::exchange(time_, times.front());
  const double late = last ? late_ + (times.front() - *last) / step_ - rows : 0;
  // Rows that came early are owed for one tick, so that they do not hide every later loss.
  late_ = std::abs(late) <= slack_ || (late < 0 && late_ < 0) ? 0 : late;
  if (late_ <= slack_) return 0;
  const double lost = lasting(times.first(std::min(times.size(), look_ahead())));
  if (lost <= slack_ || lost > 1e15) return 0;
  late_ -= std::round(lost);
  return std::llround(lost);
}

double TickCounter::lasting(std::span<const double> times) const {
  const auto late_at = [&](std::size_t row, double time) {
    return late_ + (time - times.front()) / step_ - static_cast<double>(row);
  };
  // A loss may reach into this tick, so the starts of those behind it tell its size.
  std::optional<double> least;
  std::size_t row = 1;
  for (; row < times.size() && times[row] >= times[row - 1]; ++row) {
    const double leap = times[row] - times[row - 1];
    if (leap == 0) continue;
    if (leap > 1.5 * tick_) break;
    least = std::min(least.value_or(HUGE_VAL), late_at(row, times[row]));
  }
  // Times with a fixed number of digits have longer ticks as they grow.
  if (!least && static_cast<double>(row) * step_ > 2 * tick_) return 0;
  return std::min(least.value_or(late_), late_at(row, times[row - 1] + tick_));
}

}  // namespace penstock::csv
