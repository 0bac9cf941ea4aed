#include "kernels/signal/filter.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

using kernels::kMaxTaps;

/// Of half the output's rate: where the band ends by default, so that what would alias is stopped.
constexpr double kAntiAliasEdge = 0.8;
/// A Hamming filter goes from passing to stopping within this many times rate / taps.
constexpr double kTransition = 3.3;
constexpr int kLeastDefaultTaps = 101;
constexpr int kMaxDecimate = 256;

/// What is wrong whatever the rate.
void check_edges(const Setting& params) {
  const Setting& low = params["low_hz"];
  const Setting& high = params["high_hz"];
  if (high.is_set() && high.real() <= (low.is_set() ? low.real() : 0)) {
    throw SettingError("high_hz", concat(std::setprecision(10), "high_hz is ", high.real(),
                                         ", which is not above ", low.is_set() ? "low_hz" : "0"));
  }
  if (high.is_set() || params["decimate"].integer() > 1) return;
  if (!low.is_set() || low.real() == 0) {
    throw SettingError("low_hz", "a filter needs low_hz, high_hz or decimate");
  }
  if (const Setting& taps = params["taps"]; taps.is_set() && taps.integer() % 2 == 0) {
    throw SettingError("taps",
                       concat("a high pass needs an odd number of taps, not ", taps.integer()));
  }
}

/// Enough for a transition half as wide as the pass band, and as the stop band below it. Where the
/// most taps give one that is no more than twice as wide as those, they will do.
int default_taps(double low_hz, double high_hz, double rate_hz) {
  const double narrowest_hz = low_hz > 0 ? std::min(low_hz, high_hz - low_hz) : high_hz;
  const double wanted = std::ceil(2 * kTransition * rate_hz / narrowest_hz);
  if (wanted > 4 * kMaxTaps) {
    throw std::invalid_argument(concat(std::setprecision(10), "a band of ", narrowest_hz,
                                       " Hz at a rate of ", rate_hz, " Hz needs ", wanted,
                                       " taps, and the limit is ", kMaxTaps,
                                       "; decimate in an earlier filter, or set taps"));
  }
  return std::clamp(static_cast<int>(wanted) | 1, kLeastDefaultTaps, kMaxTaps);
}

std::vector<double> design_for(const Setting& params, double rate_hz) {
  check_edges(params);
  const auto decimate = static_cast<double>(params["decimate"].integer());
  const double nyquist_hz = rate_hz / 2;
  const auto edge = [&](const char* name, double otherwise) {
    const double hz = params[name].is_set() ? params[name].real() : otherwise;
    check_within_nyquist(concat(name, decimate > 1 ? ", with decimation," : ""), hz,
                         rate_hz / decimate);
    return hz;
  };
  const double low_hz = edge("low_hz", 0);
  const double high_hz =
      edge("high_hz", (decimate > 1 ? kAntiAliasEdge : 1) * nyquist_hz / decimate);
  if (low_hz >= high_hz) {
    throw std::invalid_argument(concat(std::setprecision(10), "low_hz is ", low_hz,
                                       ", but at this rate the band ends at ", high_hz, " Hz"));
  }
  const int taps = params["taps"].is_set() ? static_cast<int>(params["taps"].integer())
                                           : default_taps(low_hz, high_hz, rate_hz);
  if (high_hz == nyquist_hz && taps % 2 == 0) {
    throw std::invalid_argument(
        concat("a band that reaches half the rate needs an odd number of taps, not ", taps));
  }
  return kernels::design_filter(taps, low_hz / nyquist_hz, high_hz / nyquist_hz);
}

class Filter final : public DeviceStage {
 public:
  Filter(const Setting& params, const Shape& input)
      : input_(input),
        decimate_(static_cast<int>(params["decimate"].integer())),
        output_block_(kernels::divide_up(static_cast<int>(input.block), decimate_)) {
    check_edges(params);
    if (std::cmp_greater(decimate_, input.block)) {
      throw SettingError("decimate", concat("decimate is ", decimate_, ", but a block has only ",
                                            input.block, " samples here; raise block"));
    }
  }

  Shape output() const override {
    return {.kind = Kind::samples, .block = static_cast<std::uint32_t>(output_block_)};
  }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::StreamEntry),
            .output_bytes = kernels::float_row_bytes(output_block_),
            .state_bytes = kernels::filter_history().state_bytes};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    const std::vector<double> weights = design_for(context.params, context.input.block.rate_hz);
    const kernels::FilterSource source{layout_of(context, input_), context.upload<double>(weights),
                                       static_cast<int>(weights.size())};
    auto local = std::make_unique<Local>();
    local->source = upload_one(context, source);
    local->slider = kernels::filter_slider(source.taps, decimate_);
    give_floats(context, is_complex(source.encoding));
    context.output.block.rate_hz /= decimate_;
    return local;
  }

  /// Its state is past input, which serves other weights as well if there are as many.
  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    const kernels::Slider& before = static_cast<Local&>(old).slider;
    kernels::Slider& slider = static_cast<Local&>(fresh).slider;
    if (!slider.has_windows_of(before)) return false;
    slider = before;
    return true;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<Local&>(*work.local);
    auto& entry = *new (work.entry)
                      kernels::StreamEntry{entry_of(work, local.source, work.output), work.state};
    local.slider.advance(entry);
    work.length = entry.windows;
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::FilterArgs{rows_of<kernels::StreamEntry>(launch), decimate_, output_block_},
               kernels::filter_cpu, PENSTOCK_CUDA(kernels::filter_cuda));
  }

 private:
  struct Local : SourceLocal {
    const kernels::FilterSource* source = nullptr;
    kernels::Slider slider;  ///< The dispatcher's.
  };

  Shape input_;
  int decimate_;
  int output_block_;
};

std::vector<Param> filter_params() {
  return {
      Param::real("low_hz", "The lower edge of the band that passes. Without it, a low pass.")
          .range(0, HUGE_VAL)
          .per_source(),
      Param::real("high_hz",
                  "The upper edge. Without it, a high pass; or with `decimate`, 40% of the "
                  "output's rate.")
          .range(0, HUGE_VAL)
          .per_source(),
      Param::integer("taps",
                     "The filter's length. By default it follows from the edges and the rate.")
          .range(3, kMaxTaps)
          .per_source(),
      Param::integer("decimate", "Keeps one sample in so many.").range(1, kMaxDecimate).preset(1),
  };
}

}  // namespace

void add_filter(Registry& registry) {
  registry.add(
      StageType{.name = "filter",
                .help = "A linear-phase FIR low, high or band pass, which can also lower the rate.",
                .params = filter_params(),
                .takes = {Kind::samples},
                .gives = Kind::samples,
                .make = [](const Setting& params, std::span<const Shape> inputs) {
                  return std::make_unique<Filter>(params, inputs.front());
                }});
}

}  // namespace penstock
