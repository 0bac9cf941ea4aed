#include "plugins/stages/spectrum/bands.hpp"

#include <array>
#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::SpectrumShape;

/// A tone spreads over four bins of a Hann window. At the centre of a band this wide, less than
/// 0.1 dB of it is lost.
constexpr double kLeastBins = 3.5;

std::string check_band(const Setting& band) {
  const bool by_hz = band["low_hz"].is_set() || band["high_hz"].is_set();
  const bool by_order = band["low_order"].is_set() || band["high_order"].is_set();
  const char* low = by_order ? "low_order" : "low_hz";
  const char* high = by_order ? "high_order" : "high_hz";
  const std::string title = concat("band \"", band["name"].text(), '"');
  if (by_hz == by_order || !band[low].is_set() || !band[high].is_set()) {
    return title + " needs either low_hz and high_hz, or low_order and high_order";
  }
  if (band[high].real() > band[low].real()) return "";
  return concat(high, " of ", title, " is not above its ", low);
}

std::string check_bands(const Setting& bands) {
  if (bands.is<std::string>()) return "";
  for (const Setting& band : bands.list()) {
    if (std::string complaint = check_band(band); !complaint.empty()) return complaint;
  }
  return check_names(bands, "band");
}

/// The bins whose centres are from the lower edge up to the upper. That edge belongs to the next
/// band, unless it is the end of the spectrum.
kernels::Band bins_of(const Setting& band, const Setting& shaft_hz, const SpectrumShape& shape,
                      double rate_hz, bool complex) {
  const std::string title = concat("band \"", band["name"].text(), '"');
  const bool by_order = band["low_order"].is_set();
  if (by_order && !shaft_hz.is_set()) {
    throw std::invalid_argument(title + " is in orders, which needs shaft_hz");
  }
  const auto edge = [&](const std::string& side) {
    const double hz =
        by_order ? band[side + "_order"].real() * shaft_hz.real() : band[side + "_hz"].real();
    check_within_nyquist(concat(side, by_order ? "_order × shaft_hz of " : "_hz of ", title), hz,
                         rate_hz);
    return hz;
  };
  const double low_hz = edge("low");
  const double high_hz = edge("high");
  if (low_hz < 0 && !complex) {
    throw std::invalid_argument(title + " starts below 0 Hz, but the samples are not complex");
  }
  const auto bin_from = [&](double hz) {
    return static_cast<int>(std::ceil(hz * shape.size / rate_hz - 1e-6));
  };
  const int last_end = shape.lowest_bin(complex) + shape.bins(complex);
  const kernels::Band bins{bin_from(low_hz), high_hz == rate_hz / 2 ? last_end : bin_from(high_hz)};
  if (bins.end <= bins.first) {
    throw std::invalid_argument(concat(title, " lies between two bins, which are ",
                                       rate_hz / shape.size, " Hz apart; raise fft_size"));
  }
  return bins;
}

/// The nominal frequency of the band that is so many thirds of an octave above 1 Hz.
std::string nominal_name(int third) {
  constexpr std::array kSteps{1.0, 1.25, 1.6, 2.0, 2.5, 3.15, 4.0, 5.0, 6.3, 8.0};
  const double decade = std::floor(third / 10.0);
  const double step = kSteps.at(third - 10 * static_cast<int>(decade));
  return concat(std::setprecision(12), step * std::pow(10, decade));
}

/// The base-ten bands of IEC 61260-1, each so many `thirds` wide, that lie whole below half the
/// rate and have enough bins. A bin on an edge is shared.
NamedBands standard_bands(int thirds, const SpectrumShape& shape, double rate_hz) {
  const double bin_hz = rate_hz / shape.size;
  const double spread = std::pow(10, thirds / 20.0);
  NamedBands bands;
  // The bands of 1 Hz and of 1 kHz are both octaves.
  for (int third = thirds * static_cast<int>(10 * std::log10(bin_hz) / thirds);; third += thirds) {
    const double centre = std::pow(10, third / 10.0) / bin_hz;
    if (2 * centre * spread > shape.size) break;
    // Bin n reaches from n to n + 1 here.
    const double low = centre / spread + 0.5;
    const double high = centre * spread + 0.5;
    if (high - low < kLeastBins) continue;
    bands.names.push_back(nominal_name(third));
    bands.bins.push_back({.first = static_cast<int>(low),
                          .end = static_cast<int>(high) + 1,
                          .first_share = static_cast<float>(std::floor(low) + 1 - low),
                          .last_share = static_cast<float>(high - std::floor(high))});
  }
  if (bands.bins.empty()) {
    throw std::invalid_argument(
        concat("no standard band has enough bins at an fft_size of ", shape.size, "; raise it"));
  }
  return bands;
}

}  // namespace

Param bands_param() {
  const Param band =
      Param::table("", "",
                   {Param::text("name", "Its key in the record.").required(),
                    Param::real("low_hz", "Its lower edge."),
                    Param::real("high_hz", "Its upper edge, which belongs to the next band."),
                    Param::real("low_order", "In place of `low_hz`: so many times `shaft_hz`."),
                    Param::real("high_order", "Likewise.")});
  return Param::list(
             "bands",
             "Ranges of frequency whose RMS is reported. Octaves and their thirds are named "
             "by their nominal frequencies, such as `31.5` and `1000`.",
             band)
      .range(0, kernels::kMaxBands)
      .or_one_of({"octave", "third-octave"})
      .check(check_bands)
      .per_source();
}

int fft_size_for(const Setting& bands) {
  if (!bands.is<std::string>()) return 0;
  return bands.text() == "octave" ? 8192 : 32768;
}

NamedBands bands_of(const Setting& params, const SpectrumShape& shape, double rate_hz,
                    bool complex) {
  const Setting& given = params["bands"];
  if (given.is<std::string>()) {
    if (complex)
      throw std::invalid_argument(given.text() +
                                  " bands are for real samples, and these are complex");
    return standard_bands(given.text() == "octave" ? 3 : 1, shape, rate_hz);
  }
  NamedBands bands;
  for (const Setting& band : given.list()) {
    bands.names.push_back(band["name"].text());
    bands.bins.push_back(bins_of(band, params["shaft_hz"], shape, rate_hz, complex));
  }
  return bands;
}

}  // namespace penstock
