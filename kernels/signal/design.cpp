#include <cmath>
#include <numbers>

#include "kernels/signal/filter.hpp"
#include "kernels/signal/segments.hpp"

// The constants of filters and spectra, made on the host once for each source.

namespace penstock::kernels {
namespace {

using std::numbers::pi;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(pi * x) / (pi * x);
}

/// `place` goes from -1 to 1.
double kaiser(double beta, double place) {
  return std::cyl_bessel_i(0, beta * std::sqrt(std::max(1 - place * place, 0.0))) /
         std::cyl_bessel_i(0, beta);
}

/// The magnitude that a sine gives so many bins away, relative to none.
double response(const WindowTerms& terms, double bins) {
  double sum = 0;
  for (int m = 0; m < std::ssize(terms); ++m) sum += terms[m] * (sinc(bins - m) + sinc(bins + m));
  return std::abs(sum / (2 * terms[0]));
}

double lean_at(const WindowTerms& terms, double offset) {
  const double near = response(terms, 1 - offset);
  const double far = response(terms, 1 + offset);
  return (near - far) / (near + 2 * response(terms, offset) + far);
}

}  // namespace

std::vector<double> design_filter(int taps, double low, double high, double beta) {
  const double middle = low == 0 ? 0 : high == 1 ? 1 : (low + high) / 2;
  std::vector<double> weights(taps);
  double gain = 0;
  for (int i = 0; i < taps; ++i) {
    const double time = i - (taps - 1) / 2.0;
    const double place = 2 * time / (taps - 1);
    const double window = beta > 0 ? kaiser(beta, place) : 0.54 + 0.46 * std::cos(pi * place);
    weights[i] = window * (high * sinc(high * time) - low * sinc(low * time));
    gain += weights[i] * std::cos(pi * time * middle);
  }
  for (double& weight : weights) weight /= gain;
  return weights;
}

std::vector<double> design_hilbert(int taps, double beta) {
  std::vector<double> weights(taps);
  const int half = taps / 2;
  for (int i = 0; i < taps; i += 2) {
    const double back = half - i;
    weights[i] = kaiser(beta, back / half) * 2 / (pi * back);
  }
  return weights;
}

Section make_section(double corner, double damping, Section::Output output, double gain) {
  Section section{corner, damping, output, gain};
  if (output != Section::Output::band) {
    section.glides_until =
        static_cast<std::int64_t>(std::clamp(kGlide / 2 / corner - kGlide, 0.0, 0x1p62));
  }
  section.leap = {{{1, 0}, {0, 1}}};
  const SectionStep step(section, corner);
  for (SectionState& state : section.leap) {
    for (int i = 0; i < kStrand; ++i) step(state, 0);
  }
  return section;
}

std::vector<float> make_window(const WindowTerms& terms, int size) {
  std::vector<float> window(size);
  for (int at = 0; at < size; ++at) window[at] = window_weight(terms, at, size);
  return window;
}

PeakFits fit_peaks(const WindowTerms& terms) {
  const double steps_per_lean = PeakFits::kSteps / lean_at(terms, 0.5);
  PeakFits table{.steps_per_lean = static_cast<float>(steps_per_lean)};
  for (int step = 0; step <= PeakFits::kSteps; ++step) {
    // The lean grows with the offset, so bisection finds it.
    double offset = 0;
    for (double stride = 0.25; stride > 1e-6; stride /= 2) {
      if (lean_at(terms, offset + stride) * steps_per_lean <= step) offset += stride;
    }
    table.fits[step] = {static_cast<float>(offset),
                        static_cast<float>(1 / response(terms, offset))};
  }
  return table;
}

}  // namespace penstock::kernels
