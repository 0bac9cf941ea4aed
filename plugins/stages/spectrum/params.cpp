#include "plugins/stages/spectrum/params.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::SpectrumShape;

struct Window {
  const char* name;
  kernels::WindowTerms terms;
};

constexpr std::array<Window, 5> kWindows{{
    {"hann", {0.5, 0.5}},
    {"hamming", {0.54, 0.46}},
    {"blackman", {0.42, 0.5, 0.08}},
    {"flattop", {0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368}},
    {"rectangular", {1}},
}};

constexpr int kMaxSize = 1 << 20;

// Every lane has scratch, and every job has pinned results, for all the rows that a job may have.
// Blocks over `kLongBlock` come in fewer rows, so each may have more.
constexpr std::size_t kLongBlock = 16384;
constexpr std::size_t kTransformedPerSample = 16;
constexpr std::size_t kResultBytesPerSample = 20;

void check_memory(const SpectrumShape& shape) {
  const std::size_t room = std::max<std::size_t>(shape.block, kLongBlock);
  const std::size_t transformed = std::size_t{1} * shape.segments() * shape.size;
  if (transformed > kTransformedPerSample * room) {
    throw SettingError(
        "fft_size",
        concat("a block of ", shape.block, " samples would need transforms of ", shape.segments(),
               " × ", shape.size, " samples, and the limit is ", kTransformedPerSample * room,
               " in all; lower fft_size or overlap, raise block, or decimate first"));
  }
  if (shape.result_bytes() > kResultBytesPerSample * room) {
    throw SettingError(
        shape.psd ? "psd" : "fft_size",
        concat("a block of ", shape.block, " samples would give results of ", shape.spectra(),
               " × ", shape.spectrum_bytes(), " bytes, and the limit is ",
               kResultBytesPerSample * room, " in all; ",
               shape.spectra() > 2 ? "raise average" : "lower fft_size or raise block"));
  }
}

void check_peak_range(const Setting& params) {
  const Setting& low = params["min_hz"];
  const Setting& high = params["max_hz"];
  if (low.is_set() && high.is_set() && high.real() <= low.real()) {
    throw SettingError("max_hz", concat(std::setprecision(10), "max_hz is ", high.real(),
                                        ", which is not above min_hz"));
  }
}

std::string check_bands(const Setting& bands) {
  for (const Setting& band : bands.list()) {
    if (band["high_hz"].real() > band["low_hz"].real()) continue;
    return concat("high_hz of band \"", band["name"].text(), "\" is not above its low_hz");
  }
  return check_names(bands, "band");
}

/// The bins whose centres are from `low_hz` up to `high_hz`. That edge belongs to the next band,
/// unless it is the end of the spectrum.
kernels::Band bins_of(const Setting& band, const SpectrumShape& shape, double rate_hz,
                      bool complex) {
  const std::string title = concat("band \"", band["name"].text(), '"');
  const double low_hz = band["low_hz"].real();
  const double high_hz = band["high_hz"].real();
  check_within_nyquist("low_hz of " + title, low_hz, rate_hz);
  check_within_nyquist("high_hz of " + title, high_hz, rate_hz);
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

}  // namespace

std::vector<Param> spectrum_params() {
  std::vector<std::string> windows;
  for (const Window& window : kWindows) windows.emplace_back(window.name);
  const Param band = Param::table(
      "", "",
      {Param::text("name", "Its key in the record.").required(),
       Param::real("low_hz", "Its lower edge.").required(),
       Param::real("high_hz", "Its upper edge, which belongs to the next band.").required()});
  return {
      Param::integer("fft_size", "Samples in a segment. By default, those in a block of its input.")
          .range(kernels::kMinSegment, kMaxSize),
      Param::choice("window", "The shape that each segment is weighted by.", windows)
          .preset("hann")
          .per_source(),
      Param::real("overlap", "The fraction of a segment that the next one shares.")
          .range(0, 0.95)
          .preset(0.0),
      Param::integer("average", "Segments whose power is averaged into one record.")
          .range(1, 65535)
          .preset(1),
      Param::integer("peaks", "The most peaks to report.").range(0, 64).preset(5),
      Param::real("min_hz", "No peak below this is reported.").per_source(),
      Param::real("max_hz", "No peak above this is reported.").per_source(),
      Param::list("bands", "Ranges of frequency whose RMS is reported.", band)
          .range(0, kernels::kMaxBands)
          .check(check_bands)
          .per_source(),
      Param::boolean("psd", "Reports the power spectral density of every bin, in units²/Hz.")
          .preset(false),
  };
}

SpectrumShape spectrum_shape(const Setting& params, const Shape& input) {
  check_peak_range(params);
  const Setting& fft_size = params["fft_size"];
  const auto size = static_cast<int>(fft_size.is_set() ? fft_size.integer() : input.block);
  if (size < kernels::kMinSegment) {
    throw SettingError("fft_size",
                       concat("a block has ", size, " samples here and a segment needs ",
                              kernels::kMinSegment, "; set fft_size"));
  }
  const SpectrumShape shape{.block = static_cast<int>(input.block),
                            .size = size,
                            .hop = size - static_cast<int>(size * params["overlap"].real() + 1e-6),
                            .average = static_cast<int>(params["average"].integer()),
                            .peaks = static_cast<int>(params["peaks"].integer()),
                            .psd = params["psd"].boolean()};
  check_memory(shape);
  return shape;
}

kernels::SpectrumSource spectrum_source(BindContext& context, const SpectrumShape& shape,
                                        const kernels::SampleLayout& layout) {
  const Setting& params = context.params;
  const double rate_hz = context.input.block.rate_hz;
  const bool complex = is_complex(layout.encoding);
  check_peak_range(params);
  const double lowest_hz = complex ? -rate_hz / 2 : 0;
  const double min_hz = params["min_hz"].is_set() ? params["min_hz"].real() : -rate_hz;
  const double max_hz = params["max_hz"].is_set() ? params["max_hz"].real() : rate_hz;
  if (min_hz >= rate_hz / 2 || max_hz <= lowest_hz) {
    throw std::invalid_argument(concat(std::setprecision(10), "min_hz and max_hz leave nothing of ",
                                       "a spectrum from ", lowest_hz, " to ", rate_hz / 2, " Hz"));
  }
  std::vector<kernels::Band> bands;
  for (const Setting& band : params["bands"].list()) {
    bands.push_back(bins_of(band, shape, rate_hz, complex));
  }
  const kernels::WindowTerms& terms =
      std::ranges::find(kWindows, params["window"].text(), &Window::name)->terms;

  kernels::SpectrumSource source{layout, terms};
  source.window = context.upload<float>(kernels::make_window(terms, shape.size));
  source.fits = upload_one(context, kernels::fit_peaks(terms));
  source.bands = context.upload<kernels::Band>(bands);
  source.band_count = static_cast<int>(bands.size());
  source.bin_hz = rate_hz / shape.size;
  source.min_bin = std::max(min_hz, -rate_hz) / source.bin_hz;
  source.max_bin = std::min(max_hz, rate_hz) / source.bin_hz;
  return source;
}

}  // namespace penstock
