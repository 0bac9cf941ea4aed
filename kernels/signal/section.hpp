#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/twin.hpp"

// A recursive filter is a chain of second-order sections, each two trapezoidal integrators in a
// loop. Unlike a direct form, that keeps its accuracy with a corner at a millionth of the rate, and
// stays calm while the corner moves.

namespace penstock::kernels {

/// The samples that one thread of a team takes in a row.
inline constexpr int kStrand = 32;

/// A section's corner starts near the rate and falls as 1 / time until it is in its place, as the
/// mean of the samples so far does. So what it cannot know of the time before its first sample is
/// forgotten as fast as it arises. This many radians fit in the time so far; under 8, a double
/// integral does not forget fast enough.
inline constexpr double kGlide = 12;

struct SectionState {
  double band;
  double low;
};

struct Section {
  enum class Output : std::uint8_t {
    low,
    band,
    high,
    sum,  ///< The running sum of `high`, which the loop keeps from drifting.
  };

  double corner = 0;   ///< The tangent of half its angle in a sample.
  double damping = 0;  ///< 1 / Q.
  Output output = Output::high;
  double gain = 1;
  std::int64_t glides_until = 0;  ///< A position.
  /// What `kStrand` samples of zero make of the states {1, 0} and {0, 1}.
  std::array<SectionState, 2> leap{};
};

/// A section with its corner in one place.
class SectionStep {
 public:
  PENSTOCK_TWIN SectionStep(const Section& section, double corner)
      : output_(section.output),
        corner_(corner),
        feedback_(section.damping + corner),
        share_(1 / (1 + corner * feedback_)),
        gain_(output_ == Section::Output::sum ? section.gain / (2 * corner) : section.gain) {}

  PENSTOCK_TWIN double operator()(SectionState& state, double input) const {
    const double high = (input - state.low - feedback_ * state.band) * share_;
    const double band = state.band + corner_ * high;
    const double low = state.low + corner_ * band;
    state = {band + corner_ * high, low + corner_ * band};
    return gain_ * (output_ == Section::Output::high   ? high
                    : output_ == Section::Output::sum  ? state.band
                    : output_ == Section::Output::band ? band
                                                       : low);
  }

 private:
  Section::Output output_;
  double corner_;
  double feedback_;
  double share_;
  double gain_;
};

PENSTOCK_TWIN double corner_at(const Section& section, std::int64_t position) {
  if (position >= section.glides_until) return section.corner;
  return kGlide / 2 / (static_cast<double>(position) + kGlide);
}

/// A band pass does not glide, since it would ring at each frequency on its way.
Section make_section(double corner, double damping, Section::Output output, double gain = 1);

}  // namespace penstock::kernels
