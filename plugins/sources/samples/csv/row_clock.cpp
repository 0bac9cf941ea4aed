#include "plugins/sources/samples/csv/row_clock.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace penstock::csv {
namespace {

/// Rows whose pace is further from the step, as a share of it, have another rate.
constexpr double kMaxDrift = 0.02;
constexpr double kMaxMissing = 1e15;
/// Fewer rounded times in a row do not give a rate within 1%.
constexpr std::size_t kLeastRoundedRows = 100;

/// A least-squares slope that several runs of points share, each with an offset of its own.
class Slope {
 public:
  void add(double x, double y) {
    const double dx = x - mean_x_;
    const double dy = y - mean_y_;
    ++in_run_;
    mean_x_ += dx / in_run_;
    mean_y_ += dy / in_run_;
    xx_ += dx * (x - mean_x_);
    xy_ += dx * (y - mean_y_);
    yy_ += dy * (y - mean_y_);
  }
  void begin_run() { in_run_ = mean_x_ = mean_y_ = 0; }

  bool is_known() const { return xx_ > 0; }
  double value() const { return xy_ / xx_; }
  /// The points' scatter over a run's length. Rounding is not random, so more points do not help.
  double error() const { return std::sqrt(std::max(yy_ - xy_ * value(), 0.0) / xx_ / 3); }

 private:
  double in_run_ = 0;
  double mean_x_ = 0;
  double mean_y_ = 0;
  double xx_ = 0;
  double xy_ = 0;
  double yy_ = 0;
};

/// Whether most of these rows are equally far from the one before. Real losses may lie among them.
bool are_regular(std::span<const std::size_t> rows) {
  if (rows.size() < 3) return false;
  std::vector<std::size_t> distances;
  for (std::size_t i = 1; i < rows.size(); ++i) distances.push_back(rows[i] - rows[i - 1]);
  std::ranges::sort(distances);
  const std::size_t middle = distances[distances.size() / 2];
  const std::size_t slack = 1 + middle / 10;
  const auto near = std::ranges::count_if(distances, [&](std::size_t distance) {
    return distance + slack >= middle && distance <= middle + slack;
  });
  return 3 * near > 2 * std::ssize(distances);
}

/// The rows from one time to the next, where they share their times.
struct Tick {
  std::size_t row;  ///< The first behind it.
  double rows;
  double time;
};

/// Drops the ticks that have lost rows, and returns how many any other may lack. Nothing if their
/// sizes do not tell, as when rows come in packets.
std::optional<double> drop_short_ticks(std::vector<Tick>& ticks) {
  if (ticks.size() < 4) return std::nullopt;
  std::vector<double> sizes(ticks.size());
  std::ranges::transform(ticks, sizes.begin(), &Tick::rows);
  std::ranges::sort(sizes);
  const double usual = sizes[sizes.size() / 2];
  // No loss makes a tick longer, so the longest shows the jitter.
  const double slack = 1.5 + usual / 200 + 1.5 * (sizes.back() - usual);
  const auto is_short = [&](const Tick& tick) { return tick.rows < usual - slack; };
  std::vector<std::size_t> shorts;
  for (const Tick& tick : ticks) {
    if (is_short(tick)) shorts.push_back(tick.row);
  }
  const bool are_packets = are_regular(shorts) && sizes.front() == sizes[shorts.size() - 1];
  if (usual < 4 || slack >= usual || are_packets || 3 * shorts.size() > ticks.size())
    return std::nullopt;
  std::erase_if(ticks, is_short);
  return slack;
}

/// From the steps between rows, less those that are long enough to be gaps.
std::optional<Spacing> first_guess(std::span<const double> times) {
  std::vector<Tick> ticks;
  std::size_t repeats = 0;
  for (std::size_t row = 1; row < times.size(); ++row) {
    repeats += times[row] == times[row - 1] ? 1 : 0;
    if (times[row] <= times[row - 1]) continue;
    const std::size_t rows = row - (ticks.empty() ? 0 : ticks.back().row);
    ticks.push_back({row, static_cast<double>(rows), times[row] - times[row - 1]});
  }
  if (ticks.empty()) return std::nullopt;
  std::vector<Tick> sorted = ticks;
  const auto middle = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, middle, {}, &Tick::time);

  const bool is_coarse = repeats > 1 && 100 * repeats > times.size();
  // With coarse times, the first rows may be only part of a tick.
  if (is_coarse) ticks.erase(ticks.begin());
  std::erase_if(ticks, [&](const Tick& tick) { return tick.time >= 1.75 * middle->time; });
  const std::optional<double> slack = is_coarse ? drop_short_ticks(ticks) : std::nullopt;
  double time = 0;
  double count = 0;
  for (const Tick& tick : ticks) {
    time += tick.time;
    count += is_coarse ? tick.rows : 1;
  }
  if (count == 0 || !std::isnormal(time / count)) return std::nullopt;
  return Spacing{.step = time / count, .tick = is_coarse ? middle->time : 0, .slack = slack};
}

/// The most rows between two steps that are longer than `most`.
std::span<const double> longest_run(std::span<const double> times, double most) {
  std::span<const double> longest;
  for (std::size_t first = 0, end = 1; end <= times.size(); ++end) {
    if (end < times.size() && std::abs(times[end] - times[end - 1]) <= most) continue;
    if (end - first > longest.size()) longest = times.subspan(first, end - first);
    first = end;
  }
  return longest;
}

/// Numbers the rows by `guess`, and fits a line to their times. It runs across gaps of up to
/// `bridged` rows.
Spacing refine(std::span<const double> times, const Spacing& guess, std::uint64_t bridged) {
  Spacing found{.step = guess.step, .tick = guess.tick, .slack = guess.slack};
  RowClock clock(guess);
  Slope slope;
  std::vector<std::size_t> single_gaps;
  std::size_t rows_off = 0;
  double number = 0;
  double start = times.front();
  for (std::size_t row = 0; row < times.size(); ++row, ++number) {
    const RowClock::Verdict verdict = clock.next(times.subspan(row));
    number += static_cast<double>(verdict.missing);
    if (verdict.restarts || verdict.missing > bridged) {
      slope.begin_run();
      number = 0;
      start = times[row];
    }
    found.gaps += verdict.missing > 0 ? 1 : 0;
    if (verdict.missing == 1) single_gaps.push_back(row);
    rows_off += verdict.is_off || verdict.restarts ? 1 : 0;
    found.is_even &= !verdict.is_lost;
    // A coarse time is right only for the row at which it moves on, and not behind a gap.
    if (guess.tick > 0 && (row == 0 || verdict.missing > 0 || times[row] == times[row - 1]))
      continue;
    slope.add(number, (times[row] - start) / guess.step - number);
  }
  found.has_regular_gaps = are_regular(single_gaps);
  found.is_even &= 4 * rows_off <= times.size();
  if (slope.is_known() && std::abs(slope.value()) < 0.5) {
    found.step *= 1 + slope.value();
    found.error = slope.error();
  }
  return found;
}

}  // namespace

std::optional<Spacing> Spacing::of(std::span<const double> times) {
  std::optional<Spacing> spacing = first_guess(times);
  // A rough step finds gaps that are none, so the line bridges gaps only once the step is good.
  for (const std::uint64_t bridged : {0, 0, 16}) {
    if (spacing) spacing = refine(times, *spacing, bridged);
  }
  return spacing;
}

std::optional<Spacing> Spacing::as_rounded(std::span<const double> times) const {
  const double place = std::pow(10, std::round(std::log10(step)));
  if (!has_regular_gaps || std::abs(step / place - 1) > 0.01) return std::nullopt;
  const auto is_round = [&](double time) {
    return std::abs(std::remainder(time - times.front(), place)) < place / 100;
  };
  if (!std::ranges::all_of(times, is_round)) return std::nullopt;
  times = longest_run(times, 2.5 * place);
  if (times.size() < kLeastRoundedRows) return std::nullopt;
  Slope slope;
  for (double row = 0; const double time : times) slope.add(row++, time - times.front());
  std::vector<double> offsets;
  for (double row = 0; const double time : times) {
    offsets.push_back(time - times.front() - row++ * slope.value());
  }
  const auto [least, most] = std::ranges::minmax(offsets);
  if (most - least > 1.25 * place) return std::nullopt;
  return Spacing{.step = slope.value(), .tick = place, .error = slope.error() / slope.value()};
}

RowClock::RowClock(const Spacing& spacing)
    : step_(spacing.step),
      tick_(spacing.tick),
      limit_(step_ / 2 + tick_),
      gain_(step_ / std::max(step_, tick_) / 8),
      window_(static_cast<std::size_t>(std::min(32 / gain_, 1e9))) {
  if (spacing.slack) ticks_.emplace(step_, tick_, *spacing.slack);
}

std::size_t RowClock::look_ahead() const {
  return std::max(kLookAhead, ticks_ ? ticks_->look_ahead() : 0);
}

RowClock::Verdict RowClock::next(std::span<const double> times) {
  const double time = times.front();
  const std::optional<double> last = std::exchange(last_, time);
  Verdict verdict{.restarts =
                      last && (time < *last - step_ / 2 || time - due_ > kMaxMissing * step_)};
  if (!last || verdict.restarts) due_ = time;
  if (ticks_) {
    ++row_;
    if (verdict.restarts) ticks_->forget();
    if (last && time > *last && !verdict.restarts) {
      verdict.missing = ticks_->missing_before(row_, times);
      due_ += static_cast<double>(verdict.missing) * step_;
    }
  }
  if (verdict.missing == 0 && time - due_ > limit_) {
    if (const double delay = lasting_delay(times); delay > limit_) {
      const double lost = tick_ > 0 ? time - due_ - tick_ / 2 : delay;
      verdict.missing = std::llround(lost / step_);
      due_ += static_cast<double>(verdict.missing) * step_;
      if (ticks_) ticks_->forget();
    }
  }
  const double late = time - due_;
  const double pull = late > 2 * limit_ ? 0 : gain_ * std::clamp(late, -limit_, limit_);
  due_ += step_ + pull;

  if (++rows_ > window_) {
    rows_ = rows_off_ = 0;
    pulled_ = 0;
  }
  verdict.is_off = std::abs(late) > limit_;
  rows_off_ += verdict.is_off ? 1 : 0;
  pulled_ += pull;
  verdict.is_lost =
      2 * rows_off_ > window_ ||
      std::abs(pulled_) > kMaxDrift * static_cast<double>(window_) * step_ + 2 * limit_;
  return verdict;
}

double RowClock::lasting_delay(std::span<const double> times) const {
  double least = times.front() - due_;
  const auto reach = static_cast<std::size_t>(std::min<double>(4 + 2 * least / step_, kLookAhead));
  for (std::size_t row = 1; row < std::min(reach, times.size()) && least > limit_; ++row) {
    if (times[row] < times[row - 1] - step_ / 2) break;
    least = std::min(least, times[row] - due_ - static_cast<double>(row) * step_);
  }
  return least;
}

}  // namespace penstock::csv
