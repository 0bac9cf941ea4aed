#include "plugins/sources/samples/csv/timing.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "plugins/sources/samples/bad_input.hpp"

namespace penstock::csv {
namespace {

using Holds = TimeColumn::Holds;

bool is_near(double one, double other, double share) {
  return std::abs(one - other) <= share * other;
}

double rounded(double number, int digits) {
  const double exponent = digits - 1 - std::floor(std::log10(number));
  const double scale = std::pow(10, std::abs(exponent));
  return exponent >= 0 ? std::round(number * scale) / scale : std::round(number / scale) * scale;
}

/// The rate or the step with the fewest digits that the times allow, so that rounded times give
/// 25,600 Hz and not 25,600.003.
double plainest(double rate_hz, double error) {
  for (int digits = 1; digits <= 9; ++digits) {
    for (const double plain_hz : {rounded(rate_hz, digits), 1 / rounded(1 / rate_hz, digits)}) {
      if (is_near(plain_hz, rate_hz, error)) return plain_hz;
    }
  }
  return rate_hz;
}

/// Times that are rounded to nearly their step, or that come in bursts, look like many gaps. A
/// stated rate at which no row is missing tells that they are not.
std::optional<Spacing> without_gaps(std::span<const double> times, double stated_step) {
  double longest = 0;
  for (std::size_t row = 1; row < times.size(); ++row) {
    longest = std::max(longest, times[row] - times[row - 1]);
  }
  const double due = static_cast<double>(times.size() - 1) * stated_step;
  const double slack = std::min(longest, due / 20) + due / 1000;
  if (std::abs(times.back() - times.front() - due) > slack) return std::nullopt;
  return Spacing{.step = stated_step, .tick = longest};
}

}  // namespace

Timing Timing::of(const Layout& layout, std::span<const double> times,
                  std::optional<double> given_hz) {
  const std::optional<double> stated_hz = layout.rate_hz ? layout.rate_hz : given_hz;
  Timing timing{.rate_hz = layout.rate_hz ? plainest(*layout.rate_hz, 1e-12) : 0};
  if (!layout.time) return timing;
  const TimeColumn& time = *layout.time;
  const std::string name = layout.name_of(time.column);
  const std::optional<Spacing> spacing = Spacing::of(times);
  if (time.holds == Holds::index || (time.holds == Holds::steps && !time.unit_s && stated_hz)) {
    // An index that wraps would start the series again each time.
    if (spacing && spacing->is_even && std::ranges::is_sorted(times)) timing.spacing = spacing;
    return timing;
  }
  if (times.back() < times.front() && std::ranges::is_sorted(times, std::greater())) {
    throw BadInput(concat("has times that go backwards in column ", name, "; sort its rows"));
  }
  if (!spacing) {
    if (stated_hz) return timing;
    throw BadInput(concat("has too few different times in column ", name,
                          " to tell its sample rate; set rate_hz"));
  }

  std::optional<double> unit_s = time.unit_s;
  if (!unit_s && stated_hz) unit_s = time.unit_that_fits(spacing->step, *stated_hz);
  if (!unit_s && (spacing->step >= 1 || time.holds == Holds::steps)) {
    timing.warning = concat("does not say that column ", name,
                            " is a time in seconds, but is read so; if it is not, set rate_hz");
  }
  const double rate_hz = 1 / (spacing->step * unit_s.value_or(1));
  const bool is_frayed = !spacing->is_even || 50 * spacing->gaps > times.size();
  const double error = std::clamp(spacing->error, 1e-9, 1e-3);
  const bool is_as_stated = stated_hz && is_near(*stated_hz, rate_hz, error);
  // Rare gaps at the very rate that is stated are real, however regular.
  const bool may_be_rounded = is_frayed || (spacing->has_regular_gaps && !is_as_stated);
  if (stated_hz && may_be_rounded) {
    timing.spacing = without_gaps(times, 1 / (*stated_hz * unit_s.value_or(1)));
    if (timing.spacing && spacing->is_even) return timing;
  }
  if (const auto whole = stated_hz ? std::nullopt : spacing->as_rounded(times)) {
    timing.rate_hz = plainest(1 / (whole->step * unit_s.value_or(1)), std::min(whole->error, 1e-3));
    timing.spacing = whole;
    timing.warning += concat(timing.warning.empty() ? "" : "; it ",
                             "seems to have rounded times in column ", name, ", and is read at ",
                             timing.rate_hz, " Hz; if rows are missing instead, set rate_hz");
    return timing;
  }
  if (!spacing->is_even) {
    const std::string cause = concat("has unevenly spaced times in column ", name);
    if (!stated_hz) {
      throw BadInput(cause +
                     ", so it has no one sample rate; resample it, or set rate_hz to take "
                     "its rows as evenly spaced");
    }
    timing.warning = cause + "; its rows are taken as evenly spaced, so frequencies may be wrong";
    timing.spacing.reset();
    return timing;
  }
  if (may_be_rounded && spacing->gaps > 2) {
    timing.warning =
        concat("has ", spacing->gaps, " gaps in its first ", times.size(), " rows, by column ",
               name, "; if those times are only rounded or uneven, set rate_hz");
  }
  timing.rate_hz = is_as_stated ? *stated_hz : plainest(rate_hz, error);
  timing.spacing = spacing;
  return timing;
}

}  // namespace penstock::csv
