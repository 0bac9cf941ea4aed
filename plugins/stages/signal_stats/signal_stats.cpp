#include "kernels/signal/signal_stats.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sample_encoding.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/signal_stats/level_meter.hpp"

namespace penstock {
namespace {

class SignalStats final : public DeviceStage {
 public:
  explicit SignalStats(const Shape& input) : input_(input) {}

  Shape output() const override { return {.kind = Kind::values}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::StatsEntry),
            .result_bytes = sizeof(kernels::SignalStats)};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    return std::make_unique<Local>(context, input_);
  }

  bool take_over(SourceLocal& old, SourceLocal& fresh) const override {
    static_cast<Local&>(fresh).meters = static_cast<const Local&>(old).meters;
    return true;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<Local&>(*work.local);
    auto& entry = *new (work.entry) kernels::StatsEntry{entry_of(work, local.source, work.result)};
    if (entry.restarts) local.settling_left = local.settling;
    // Each block is measured, if only by its last quarter.
    entry.left_out = std::min(local.settling_left, entry.length * 3 / 4);
    local.settling_left = std::max(local.settling_left - entry.length, 0);
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::SignalStatsArgs{rows_of<kernels::StatsEntry>(launch)},
               kernels::signal_stats_cpu, PENSTOCK_CUDA(kernels::signal_stats_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const auto* rows = reinterpret_cast<const kernels::SignalStats*>(result.data);
    if (rows->samples == 0) return;  // Decimation has left nothing of a short block.
    DataWriter& data = emit.record();
    data.add("samples", rows->samples);
    auto& local = static_cast<Local&>(*result.local);
    local.channels.write(data, [&](std::size_t channel) {
      const kernels::SignalStats& stats = rows[channel];
      const Levels levels = local.meters[channel].read(stats, to_seconds(result.item.pts_ns));
      data.add("mean", stats.mean);
      data.add("rms", static_cast<float>(levels.rms));
      data.add("peak", static_cast<float>(levels.peak));
      data.add("crest", static_cast<float>(levels.peak / levels.rms));
      data.add("kurtosis", static_cast<float>(levels.kurtosis));
      if (local.db_reference > 0) data.add("level_db", decibels(levels.rms, local.db_reference));
      data.add("non_finite", stats.non_finite);
      write_stuck(data, levels.is_stuck, stats.held);
    });
  }

 private:
  struct Local : SourceLocal {
    Local(BindContext& context, const Shape& input)
        : source(upload_one(context, layout_of(context, input))),
          settling(static_cast<int>(context.input.settling)),
          channels(context),
          db_reference(db_reference_of(context.params)),
          meters(channels.size(),
                 LevelMeter(context.input.block.rate_hz,
                            is_complex(encoding_of(context.input.block.samples)))) {}

    const kernels::SampleLayout* source;
    int settling;
    int settling_left = 0;  ///< The dispatcher's.
    Channels channels;
    double db_reference;
    std::vector<LevelMeter> meters;  ///< The delivery thread's.
  };

  Shape input_;
};

}  // namespace

void add_signal_stats(Registry& registry) {
  registry.add(
      StageType{.name = "signal_stats",
                .help = "Measures the level and the peakedness of each channel of a block.",
                .params = {db_reference_param("`level_db`, which is `rms`")},
                .takes = {Kind::samples},
                .gives = Kind::values,
                .data = "`samples`, `channels`: `mean`; about the signal's mean, `rms`, `peak`, "
                        "`crest` and `kurtosis`; `level_db`, `non_finite`, `stuck`, `held`",
                .fields = signal_stats_fields,
                .binds_unopened = true,
                .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
                  return std::make_unique<SignalStats>(inputs.front());
                }});
}

}  // namespace penstock
