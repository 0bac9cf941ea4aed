#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace penstock::csv {

/// Where many rows share each time, a loss may be shorter than the tick between two times. It
/// shows only as a tick with too few rows, which those behind it do not make up for.
class TickCounter {
 public:
  /// `slack` is how many rows a tick may lack with none lost.
  TickCounter(double step, double tick, double slack) : step_(step), tick_(tick), slack_(slack) {}

  /// How many rows `missing_before` looks at.
  std::size_t look_ahead() const;

  /// For a row at which the time moves on, and which has this number in its table. `times` starts
  /// with its own.
  std::uint64_t missing_before(std::uint64_t row, std::span<const double> times);

  /// For a row that may stand anywhere in its tick.
  void forget() { time_.reset(); }

 private:
  /// How many of the rows that are now late stay so.
  double lasting(std::span<const double> times) const;

  double step_;
  double tick_;
  double slack_;
  std::optional<double> time_;  ///< Of the present tick.
  std::uint64_t row_ = 0;       ///< Its first.
  double late_ = 0;             ///< In rows, at its start.
};

}  // namespace penstock::csv
