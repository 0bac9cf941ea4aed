#include <algorithm>
#include <cmath>

#include "kernels/signal/segments.hpp"
#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/settling.hpp"
#include "plugins/stages/spectrum/band_table.hpp"
#include "plugins/stages/spectrum/bands.hpp"
#include "plugins/stages/spectrum/params.hpp"

namespace penstock {
namespace {

using kernels::SpectrumHead;

template <class T>
std::span<const T> values_at(const std::byte* start, std::size_t count) {
  return {reinterpret_cast<const T*>(start), count};
}

const SpectrumHead& head_of(const std::byte* spectrum) {
  return *reinterpret_cast<const SpectrumHead*>(spectrum);
}

/// Unsettled samples are overlooked while they have less than this share of a record's weight. With
/// the first, ringing adds about as much as a stop band does.
constexpr double kRingingShare = 1e-3;
constexpr double kRisingShare = 0.05;

/// The share of a record's weight, by power, that its first `samples` have.
double share_of(std::int64_t samples, const SpectrumHead& head, const kernels::SpectrumShape& shape,
                const kernels::WindowTerms& terms) {
  if (samples == 0) return 0;
  constexpr int kPoints = 128;
  const double length = shape.size - head.padding;
  double part = 0;
  double whole = 0;
  for (int point = 0; point < kPoints; ++point) {
    const double weight = kernels::window_weight(terms, 2 * point + 1, 2 * kPoints);
    const double past = static_cast<double>(samples) - (point + 0.5) * length / kPoints;
    part += weight * weight * std::clamp<double>(std::ceil(past / shape.hop), 0, head.segments);
    whole += weight * weight * head.segments;
  }
  return part / whole;
}

/// How near to 0 Hz a band comes, or the range of the peaks if that has an end.
double lowest_hz_of(const NamedBands& bands, const kernels::SpectrumSource& source, int size) {
  const auto nearest = [](double low, double high) { return std::max({low, -high, 0.0}); };
  const bool has_range = 2 * source.max_bin < size;
  double lowest = has_range ? nearest(source.min_bin, source.max_bin) : HUGE_VAL;
  for (const kernels::Band& band : bands.bins) {
    lowest = std::min(lowest, nearest(band.first, band.end));
  }
  return lowest * source.bin_hz;
}

class Spectrum final : public DeviceStage {
 public:
  Spectrum(const Setting& params, const Shape& input)
      : input_(input),
        shape_(spectrum_shape(params, input)),
        spectra_(shape_.spectra()),
        result_bytes_(shape_.result_bytes()) {}

  Shape output() const override { return {.kind = Kind::values}; }

  /// By its size a reader tells a two-sided `psd` from a one-sided one.
  Setting facts() const override { return Setting::Table{{"fft_size", shape_.size}}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::SpectrumEntry),
            .scratch_bytes = shape_.scratch_bytes(),
            .result_bytes = result_bytes_,
            .state_bytes = shape_.history().state_bytes};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    const kernels::SampleLayout layout = layout_of(context, input_);
    const NamedBands bands =
        bands_of(context.params, shape_, context.input.block.rate_hz, is_complex(layout.encoding));
    const kernels::SpectrumSource source = spectrum_source(context, shape_, layout, bands.bins);
    auto local =
        std::make_unique<Local>(context, bands.names, lowest_hz_of(bands, source, shape_.size));
    local->source = upload_one(context, source);
    local->slider = kernels::SpectrumSlider(shape_);
    local->terms = source.terms;
    local->bin_hz = source.bin_hz;
    local->bins = shape_.bins(is_complex(source.encoding));
    return local;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<Local&>(*work.local);
    local.slider.advance(
        *new (work.entry)
            kernels::SpectrumEntry{{entry_of(work, local.source, work.result), work.state}},
        work.item->pts_ns);
  }

  std::shared_ptr<void> set_up([[maybe_unused]] const Launch& launch) const override {
#ifdef PENSTOCK_WITH_CUDA
    if (launch.cuda_stream()) return plan_fft_cuda(shape_, launch.max_rows, launch.cuda_stream());
#endif
    return nullptr;
  }

  void enqueue(const Launch& launch) const override {
    launch.run(
        kernels::SpectrumArgs{rows_of<kernels::SpectrumEntry>(launch), shape_, shape_.history(),
                              launch.scratch, static_cast<kernels::FftPlan*>(launch.resource)},
        kernels::spectrum_cpu, PENSTOCK_CUDA(kernels::spectrum_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    auto& local = static_cast<Local&>(*result.local);
    if (result.after_gap) break_off(local, false, emit);
    const std::size_t bytes = shape_.spectrum_bytes();
    for (int i = 0; i < spectra_; ++i) {
      const std::byte* spectrum = result.data + i * bytes;
      if (head_of(spectrum).segments == 0) return;
      local.unfinished.clear();
      if (head_of(spectrum).complete) {
        write_record(local, spectrum, result_bytes_, emit);
        continue;
      }
      for (std::size_t channel = 0; channel < local.channels.size(); ++channel) {
        const std::byte* own = spectrum + channel * result_bytes_;
        local.unfinished.insert(local.unfinished.end(), own, own + bytes);
      }
    }
  }

  void finish(SourceLocal* local, Emitter& emit) const override {
    break_off(static_cast<Local&>(*local), true, emit);
  }

  /// After the outage, the record would start again an alarm that the outage had ended.
  void interrupt(SourceLocal* local, SourceState /*state*/, Emitter& emit) const override {
    finish(local, emit);
  }

 private:
  struct Local : SourceLocal {
    Local(const BindContext& context, std::span<const std::string> band_names, double lowest_hz)
        : channels(context),
          bands(band_names),
          rate_hz(context.input.block.rate_hz),
          center_hz(context.input.block.center_hz),
          shaft_hz(context.params["shaft_hz"].is_set() ? context.params["shaft_hz"].real() : 0),
          db_reference(db_reference_of(context.params)),
          has_bands(std::isfinite(lowest_hz)),
          settling(context.input, lowest_hz) {}

    Channels channels;
    BandTable bands;
    double rate_hz;
    std::optional<double> center_hz;
    double shaft_hz;
    double db_reference;
    double bin_hz = 0;
    int bins = 0;
    bool has_bands;  ///< Or a range of peaks. Their overshoot is over with the ringing.
    kernels::WindowTerms terms{};
    // The delivery thread's.
    Settling settling;
    /// Each channel's spectrum of an average that may yet be completed.
    std::vector<std::byte> unfinished;
    bool has_reported = false;

    // The dispatcher's, in a cache line of their own.
    alignas(64) kernels::SpectrumSlider slider;
    const kernels::SpectrumSource* source = nullptr;
  };

  /// A tone in a small part of a segment smears over bands that it is not in. So such a scrap is
  /// reported only if it is all that the source gave.
  void break_off(Local& local, bool is_end, Emitter& emit) const {
    if (local.unfinished.empty()) return;
    const bool is_scrap = head_of(local.unfinished.data()).padding > shape_.size - shape_.size / 4;
    if (!is_scrap || (is_end && !local.has_reported)) {
      write_record(local, local.unfinished.data(), shape_.spectrum_bytes(), emit);
    }
    local.unfinished.clear();
  }

  /// `first` is the spectrum of channel 0.
  void write_record(Local& local, const std::byte* first, std::size_t channel_bytes,
                    Emitter& emit) const {
    local.has_reported = true;
    const double start_s = static_cast<double>(head_of(first).position) / local.rate_hz;
    DataWriter& data = emit.record_at(head_of(first).origin_ns + to_ns(start_s));
    data.add("bin_hz", local.bin_hz);
    data.add("segments", head_of(first).segments);
    if (head_of(first).padding > 0) data.add("padding", head_of(first).padding);
    write_settling(local, head_of(first), data);
    local.channels.write(data, [&](std::size_t channel) {
      write_channel(local, first + channel * channel_bytes, data);
    });
  }

  void write_settling(Local& local, const SpectrumHead& head, DataWriter& data) const {
    const auto marks = [&](Settling::Wait& wait, double most) {
      const bool shows = share_of(wait.left_at(head.position), head, shape_, local.terms) > most;
      return wait.marks(shows, head.position, std::int64_t{head.segments} * shape_.hop);
    };
    Settling::write(data, marks(local.settling.ringing, kRingingShare),
                    marks(local.settling.rising, kRisingShare), !local.has_bands);
  }

  void write_channel(Local& local, const std::byte* spectrum, DataWriter& data) const {
    const SpectrumHead& head = head_of(spectrum);
    data.open_list("peaks");
    const auto write_peak = [&](const kernels::Peak& peak) {
      data.open_table();
      data.add("hz", peak.hz);
      data.add("amplitude", peak.amplitude);
      if (local.center_hz) data.add("rf_hz", *local.center_hz + peak.hz);
      if (local.shaft_hz > 0) data.add("order", static_cast<float>(peak.hz / local.shaft_hz));
      data.close();
    };
    std::ranges::for_each(values_at<kernels::Peak>(spectrum + sizeof head, head.peaks), write_peak);
    if (head.non_finite == head.segments) {
      // An empty list would say that there are no peaks, and end the alarms on them.
      for (int i = head.peaks; i < shape_.peaks; ++i) write_peak({NAN, NAN});
    }
    data.close();
    data.add("bands", local.bands.with(spectrum + shape_.bands_offset()));
    if (local.db_reference > 0) {
      std::array<float, kernels::kMaxBands> levels_db{};
      std::ranges::transform(values_at<float>(spectrum + shape_.bands_offset(), local.bands.size()),
                             levels_db.begin(),
                             [&](float level) { return decibels(level, local.db_reference); });
      data.add("bands_db", local.bands.with(std::as_bytes(std::span(levels_db)).data()));
    }
    data.add("non_finite", head.non_finite);
    write_stuck(data, head.held == shape_.size - head.padding, head.held);
    if (!shape_.psd) return;
    data.open_list("psd");
    for (const float bin : values_at<float>(spectrum + shape_.psd_offset(), local.bins)) {
      data.push(bin);
    }
    data.close();
  }

  Shape input_;
  kernels::SpectrumShape shape_;
  // The shape's, which take divisions.
  int spectra_;
  std::size_t result_bytes_;
};

}  // namespace

void add_spectrum(Registry& registry) {
  registry.add(StageType{
      .name = "spectrum",
      .help = "Finds each channel's peaks, band levels and spectral density, by Welch's method.",
      .params = spectrum_params(),
      .takes = {Kind::samples},
      .gives = Kind::values,
      .data =
          "`bin_hz`, `segments`, `settling`, `rising`, `channels`: `peaks` (`hz`, `amplitude`, "
          "`rf_hz`, `order`), "
          "`bands`, `bands_db`, "
          "`non_finite`, `stuck`, `held`, `psd`; for a stream shorter than a segment, `padding`",
      .fields = spectrum_fields,
      .binds_unopened = true,
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        return std::make_unique<Spectrum>(params, inputs.front());
      }});
}

}  // namespace penstock
