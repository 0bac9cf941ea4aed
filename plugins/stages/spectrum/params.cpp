#include "plugins/stages/spectrum/params.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/spectrum/bands.hpp"

namespace penstock {
namespace {

using kernels::SpectrumShape;

struct Window {
  const char* name;
  kernels::WindowTerms terms;
  /// With it, every sample has at least 0.4 of the window's height in some segment.
  double overlap;
};

constexpr std::array<Window, 5> kWindows{{
    {"hann", {0.5, 0.5}, 0.5},
    {"hamming", {0.54, 0.46}, 0.5},
    {"blackman", {0.42, 0.5, 0.08}, 0.625},
    {"flattop", {0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368}, 0.75},
    {"rectangular", {1}, 0},
}};

constexpr int kMaxSize = 1 << 20;

// Every lane has scratch, and every job has pinned results, for all the rows that a job may have.
// Blocks over `kLongBlock` come in fewer rows, so each may have more.
constexpr std::size_t kLongBlock = 16384;
constexpr std::size_t kTransformedPerSample = 16;
constexpr std::size_t kResultBytesPerSample = 22;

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

const Window& window_of(const Setting& params) {
  return *std::ranges::find(kWindows, params["window"].text(), &Window::name);
}

}  // namespace

std::vector<Param> spectrum_params() {
  std::vector<std::string> windows;
  for (const Window& window : kWindows) windows.emplace_back(window.name);
  return {
      Param::integer("fft_size",
                     "Samples in a segment. By default, those in a block of its input, but at "
                     "least 8192 for octaves and 32768 for their thirds.")
          .range(kernels::kMinSegment, kMaxSize),
      Param::choice("window", "The shape that each segment is weighted by.", windows)
          .preset("hann")
          .per_source(),
      Param::real("overlap",
                  "The fraction of a segment that the next one shares. By default, enough to miss "
                  "no impact: 0.5 for `hann` and `hamming`, 0.625 for `blackman`, 0.75 for "
                  "`flattop`, and 0 for `rectangular`.")
          .range(0, 0.95),
      Param::integer("average", "Segments whose power is averaged into one record.")
          .range(1, 65535)
          .preset(1),
      Param::integer("peaks", "The most peaks to report.").range(0, 64).preset(5),
      Param::real("min_hz", "No peak below this is reported.").per_source(),
      Param::real("max_hz", "No peak above this is reported.").per_source(),
      bands_param(),
      Param::real("shaft_hz",
                  "The turns a second that orders are multiples of. Peaks then have an `order`.")
          .range(1e-9, 1e11)
          .per_source(),
      db_reference_param("`bands_db`, which is `bands`"),
      Param::boolean("psd", "Reports the power spectral density of every bin, in units²/Hz.")
          .preset(false),
  };
}

SpectrumShape spectrum_shape(const Setting& params, const Shape& input) {
  check_peak_range(params);
  const Setting& fft_size = params["fft_size"];
  const auto block = static_cast<int>(input.usual_block > 0 ? input.usual_block : input.block);
  const int size = fft_size.is_set() ? static_cast<int>(fft_size.integer())
                                     : std::max(block, fft_size_for(params["bands"]));
  const double overlap =
      params["overlap"].is_set() ? params["overlap"].real() : window_of(params).overlap;
  if (size < kernels::kMinSegment) {
    throw SettingError("fft_size",
                       concat("a block has ", size, " samples here and a segment needs ",
                              kernels::kMinSegment, "; set fft_size"));
  }
  const SpectrumShape shape{.block = static_cast<int>(input.block),
                            .size = size,
                            .hop = size - static_cast<int>(size * overlap + 1e-6),
                            .average = static_cast<int>(params["average"].integer()),
                            .peaks = static_cast<int>(params["peaks"].integer()),
                            .psd = params["psd"].boolean()};
  // What fits without overlap is not refused for one that nobody asked for.
  SpectrumShape asked = shape;
  if (!params["overlap"].is_set()) asked.hop = size;
  check_memory(asked);
  return shape;
}

kernels::SpectrumSource spectrum_source(BindContext& context, const SpectrumShape& shape,
                                        const kernels::SampleLayout& layout,
                                        std::span<const kernels::Band> bands) {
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
  const kernels::WindowTerms& terms = window_of(params).terms;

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
