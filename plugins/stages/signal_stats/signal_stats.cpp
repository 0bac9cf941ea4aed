#include "kernels/signal/signal_stats.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/sample_encoding.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/settling.hpp"
#include "plugins/stages/signal_stats/level_meter.hpp"

namespace penstock {
namespace {

/// Each block is measured, if only by its last quarter.
int left_out_of(int length, std::int64_t unsettled) {
  return static_cast<int>(std::min<std::int64_t>(unsettled, length * 3 / 4));
}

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
    const auto& before = static_cast<const Local&>(old);
    auto& now = static_cast<Local&>(fresh);
    now.unsettled = before.unsettled;
    now.position = before.position;
    now.previous = before.previous;
    now.meters = before.meters;
    return true;
  }

  void prepare(Work& work) const noexcept override {
    auto& local = static_cast<Local&>(*work.local);
    auto& entry = *new (work.entry) kernels::StatsEntry{entry_of(work, local.source, work.result)};
    if (entry.restarts) local.unsettled = local.ringing;
    entry.left_out = left_out_of(entry.length, local.unsettled);
    local.unsettled = std::max(local.unsettled - entry.length, 0);
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::SignalStatsArgs{rows_of<kernels::StatsEntry>(launch)},
               kernels::signal_stats_cpu, PENSTOCK_CUDA(kernels::signal_stats_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const auto* rows = reinterpret_cast<const kernels::SignalStats*>(result.data);
    auto& local = static_cast<Local&>(*result.local);
    if (result.after_gap) local.position = 0;
    if (rows->samples == 0) return;  // Decimation has left nothing of a short block.
    DataWriter& data = emit.record();
    data.add("samples", rows->samples);
    // The first block has a wave's whole rise, which outweighs its overshoot.
    const bool may_overshoot = local.position > 0;
    const Marks marks = local.advance(rows->samples);
    Settling::write(data, marks.is_settling, marks.is_rising, may_overshoot);
    local.channels.write(data, [&](std::size_t channel) {
      const kernels::SignalStats& stats = rows[channel];
      const Levels levels =
          local.meters[channel].read(stats, to_seconds(result.item.pts_ns), marks.lacks_mean);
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
  struct Marks {
    bool is_settling = false;
    bool is_rising = false;
    int samples = 0;
    bool lacks_mean = false;  ///< It rings, or too little of it is left to tell the mean.
  };

  struct Local : SourceLocal {
    Local(BindContext& context, const Shape& input)
        : source(upload_one(context, layout_of(context, input))),
          ringing(static_cast<int>(context.input.settling)),
          settling(context.input),
          channels(context),
          db_reference(db_reference_of(context.params)),
          meters(channels.size(),
                 LevelMeter(context.input.block.rate_hz,
                            is_complex(encoding_of(context.input.block.samples)))) {}

    /// For each block that has samples, on the delivery thread.
    Marks advance(int samples) {
      const std::int64_t left = settling.ringing.left_at(position);
      const int left_out = left_out_of(samples, left);
      const bool rises = settling.rising.left_at(position) > left_out + (samples - left_out) / 8;
      // The mean is followed from where the ringing ends, and needs a slow wave's period or two.
      const bool is_low = rises || position + samples < std::int64_t{2} * ringing;
      Marks marks{settling.ringing.marks(left > left_out, position, samples),
                  settling.rising.marks(is_low, position, samples), samples};
      marks.lacks_mean = marks.is_settling || (marks.is_rising && left_out > samples / 2);
      position += samples;
      const Marks before = std::exchange(previous, marks);
      if (LevelMeter::is_tail(samples, before.samples)) {
        marks.is_settling |= before.is_settling;
        marks.is_rising |= before.is_rising;
      }
      return marks;
    }

    const kernels::SampleLayout* source;
    int ringing;
    int unsettled = 0;  ///< The dispatcher's.
    Settling settling;
    Channels channels;
    double db_reference;
    // The delivery thread's.
    std::int64_t position = 0;  ///< Since the last restart.
    Marks previous;
    std::vector<LevelMeter> meters;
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
                .data = "`samples`, `settling`, `rising`, `channels`: `mean`; about the signal's "
                        "mean, `rms`, `peak`, "
                        "`crest` and `kurtosis`; `level_db`, `non_finite`, `stuck`, `held`",
                .fields = signal_stats_fields,
                .binds_unopened = true,
                .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
                  return std::make_unique<SignalStats>(inputs.front());
                }});
}

}  // namespace penstock
