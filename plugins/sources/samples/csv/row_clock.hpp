#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "plugins/sources/samples/csv/tick_counter.hpp"

namespace penstock::csv {

/// How a table's times go on from row to row, in their own unit.
struct Spacing {
  /// Measures it on a table's first rows, across their gaps. Nothing if the times do not rise often
  /// enough to tell.
  static std::optional<Spacing> of(std::span<const double> times);

  /// The true spacing, if this one's gaps of one row could all come from rounding the
  /// times to a decimal place. Were the rows truly lost, it would still give the right frequencies.
  std::optional<Spacing> as_rounded(std::span<const double> times) const;

  double step = 1;
  /// If rows share their times, as when those are coarser than the step: how far they leap then.
  double tick = 0;
  /// If each tick has about as many rows as any other: how many it may lack with none lost.
  std::optional<double> slack;
  double error = 0;      ///< By what share of itself `step` may be off.
  std::size_t gaps = 0;  ///< In those rows.
  /// Whether gaps of one row come at a steady pace, as they seem to if times are rounded to a
  /// little less than their step.
  bool has_regular_gaps = false;
  bool is_even = true;  ///< Whether those rows keep to it, but for jitter and gaps.
};

/// Tells lost rows from jitter, rounding and drift. It keeps the time at which the next row is due,
/// which each row pulls a little towards its own.
class RowClock {
 public:
  /// A row that is late is judged by up to so many behind it, unless ticks are long.
  static constexpr std::size_t kLookAhead = 256;

  struct Verdict {
    std::uint64_t missing = 0;  ///< Before this row.
    bool restarts = false;      ///< The time has gone back, or leapt beyond reason.
    bool is_off = false;        ///< The row is over half a step from its place.
    bool is_lost = false;       ///< The rows no longer keep to the spacing.
  };

  explicit RowClock(const Spacing& spacing);

  /// How many rows behind its own `next` may look at.
  std::size_t look_ahead() const;

  /// `times` starts with the row's own, and goes on with those behind it. All are finite.
  Verdict next(std::span<const double> times);

 private:
  /// By how much the rows from here on stay late. Those that were only held up catch up again.
  double lasting_delay(std::span<const double> times) const;

  double step_;
  double tick_;
  double limit_;  ///< How far from its place a row may be.
  double gain_;
  std::size_t window_;  ///< In rows.
  std::optional<TickCounter> ticks_;
  std::uint64_t row_ = 0;
  std::optional<double> last_;
  double due_ = 0;
  // In the present window.
  std::size_t rows_ = 0;
  std::size_t rows_off_ = 0;
  double pulled_ = 0;
};

}  // namespace penstock::csv
