#include "kernels/signal/signal_stats.hpp"

#include "pipeline/api/registry.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/sample_input.hpp"

namespace penstock {
namespace {

class SignalStats final : public DeviceStage {
 public:
  explicit SignalStats(const Shape& input) : input_(input) {}

  Shape output() const override { return {.kind = Kind::values}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::BlockEntry),
            .result_bytes = sizeof(kernels::SignalStats)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    return std::make_unique<Local>(context, input_);
  }

  void prepare(Work& work) const noexcept override {
    const auto& local = static_cast<const Local&>(*work.local);
    new (work.entry) kernels::BlockEntry(entry_of(work, local.source, work.result));
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::SignalStatsArgs{rows_of<kernels::BlockEntry>(launch)},
               kernels::signal_stats_cpu, PENSTOCK_CUDA(kernels::signal_stats_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const auto* rows = reinterpret_cast<const kernels::SignalStats*>(result.data);
    if (rows->samples == 0) return;  // Decimation has left nothing of a short block.
    DataWriter& data = emit.record();
    data.add("samples", rows->samples);
    static_cast<const Local&>(*result.local).channels.write(data, [&](std::size_t channel) {
      const kernels::SignalStats& stats = rows[channel];
      data.add("mean", stats.mean);
      data.add("rms", stats.rms);
      data.add("peak", stats.peak);
      data.add("crest", stats.crest);
      data.add("kurtosis", stats.kurtosis);
      data.add("non_finite", stats.non_finite);
    });
  }

 private:
  struct Local : SourceLocal {
    Local(BindContext& context, const Shape& input)
        : source(upload_one(context, layout_of(context, input))), channels(context) {}

    const kernels::SampleLayout* source;
    Channels channels;
  };

  Shape input_;
};

}  // namespace

void add_signal_stats(Registry& registry) {
  registry.add(
      StageType{.name = "signal_stats",
                .help = "Measures the level and the peakedness of each channel of a block.",
                .takes = {Kind::samples},
                .gives = Kind::values,
                .data = "`samples`, `channels`: `mean`, and about the mean `rms`, `peak`, `crest`, "
                        "`kurtosis`; `non_finite`",
                .fields = signal_stats_fields,
                .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
                  return std::make_unique<SignalStats>(inputs.front());
                }});
}

}  // namespace penstock
