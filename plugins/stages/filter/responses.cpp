#include "plugins/stages/filter/responses.hpp"

#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>

namespace penstock {
namespace {

using kernels::make_section;
using Output = kernels::Section::Output;
using std::numbers::pi;

/// The poles of a Butterworth filter of order 4 that lie above the axis, the least damped first.
std::array<std::complex<double>, 2> butterworth_poles() {
  return {std::polar(1.0, 5 * pi / 8), std::polar(1.0, 7 * pi / 8)};
}

double corner_of(double cycles) {
  return std::tan(pi * cycles);
}

Sections butterworth(double edge, Output output) {
  Sections sections;
  for (const auto pole : butterworth_poles()) {
    sections.push_back(make_section(corner_of(edge), -2 * pole.real(), output));
  }
  return sections;
}

/// The weights whose gain is `gain_at(cycles)`, which must be smooth.
std::vector<double> correction_for(const std::function<double(double)>& gain_at) {
  constexpr int kPoints = 512;
  std::vector<double> weights(kCorrectionTaps);
  for (int point = 0; point < kPoints; ++point) {
    const double cycles = (point + 0.5) / (2 * kPoints);
    const double gain = gain_at(cycles) / kPoints;
    for (int time = -(kCorrectionTaps / 2); double& weight : weights) {
      weight += gain * std::cos(2 * pi * cycles * time++);
    }
  }
  return weights;
}

/// Two real poles, and as many zeros at 0 Hz.
struct PolePair {
  double low_hz;
  double high_hz;

  double corner_hz() const { return std::sqrt(low_hz * high_hz); }
  double damping() const { return (low_hz + high_hz) / corner_hz(); }
  double gain(double hz) const {
    return hz * hz / std::hypot(hz, low_hz) / std::hypot(hz, high_hz);
  }
};

constexpr PolePair kBothCurves{20.598997, 20.598997};
constexpr PolePair kOnlyA{107.65265, 737.86223};
/// Both curves fall by two poles here.
constexpr double kTopHz = 12194.217;
/// Above this rate the correction is too short to be that fall, and a section is close to it.
constexpr double kFastHz = 200'000;

}  // namespace

Sections low_pass(double edge) {
  return butterworth(edge, Output::low);
}

Sections high_pass(double edge) {
  return butterworth(edge, Output::high);
}

Sections band_pass(double low, double high) {
  const double width = corner_of(high) - corner_of(low);
  Sections sections;
  for (const auto prototype : butterworth_poles()) {
    const std::complex<double> half = prototype * (width / 2);
    const std::complex<double> spread = std::sqrt(half * half - corner_of(low) * corner_of(high));
    for (const auto pole : {half + spread, half - spread}) {
      const double corner = std::abs(pole);
      sections.push_back(
          make_section(corner, -2 * pole.real() / corner, Output::band, width / corner));
    }
  }
  return sections;
}

Response integral(int times, double edge_hz, double rate_hz) {
  Response response{high_pass(edge_hz / rate_hz)};
  for (int i = 0; i < times; ++i) {
    response.sections[i].output = Output::sum;
    response.sections[i].gain = 1 / rate_hz;
  }
  response.correction = correction_for(
      [times](double cycles) { return std::pow(std::sin(pi * cycles) / (pi * cycles), times); });
  return response;
}

Response weighting(std::string_view curve, double rate_hz) {
  std::vector<PolePair> pairs{kBothCurves};
  if (curve == "a") pairs.push_back(kOnlyA);
  const auto rise = [&](double hz) {
    double gain = 1;
    for (const PolePair& pair : pairs) gain *= pair.gain(hz);
    return gain;
  };
  const auto fall = [](double hz) { return 1 / (1 + std::pow(hz / kTopHz, 2)); };

  // A section gives at each frequency what its analogue gives at this one.
  const auto warped = [&](double cycles) { return corner_of(cycles) * rate_hz / pi; };
  Response response;
  for (const PolePair& pair : pairs) {
    response.sections.push_back(
        make_section(pi * pair.corner_hz() / rate_hz, pair.damping(), Output::high));
  }
  response.sections.back().gain = 1 / (rise(1000) * fall(1000));
  if (rate_hz > kFastHz) {
    response.sections.push_back(make_section(corner_of(kTopHz / rate_hz), 2, Output::low));
    return response;
  }
  response.correction = correction_for([&](double cycles) {
    return rise(cycles * rate_hz) * fall(cycles * rate_hz) / rise(warped(cycles));
  });
  return response;
}

}  // namespace penstock
