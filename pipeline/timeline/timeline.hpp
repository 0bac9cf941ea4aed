#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "pipeline/api/clock.hpp"
#include "pipeline/plan/counters.hpp"
#include "pipeline/plan/pipeline_plan.hpp"
#include "pipeline/timeline/device_clock.hpp"
#include "pipeline/timeline/gap_meter.hpp"

namespace penstock {

/// Turns one pipeline's timestamps into gaps, stage times and traces. The delivery thread adds and
/// settles; any thread reads.
class JobTimeline {
 public:
  explicit JobTimeline(const PipelinePlan& plan);

  /// Moves the job's spans to the host's clock as it goes.
  void add(Job& job);
  /// A host stage's time for one job.
  void add_host_stage(int stage, std::int64_t ns) { stage_seconds_[stage].observe(to_seconds(ns)); }
  void settle(std::int64_t until_ns);

  /// `stats.stages` must have its size.
  void read(PipelineStats& stats) const;

 private:
  const PipelinePlan& plan_;
  std::vector<std::string_view> stage_names_;
  DeviceClock clock_;
  GapMeter whole_;
  std::deque<GapMeter> lanes_;
  std::deque<Histogram> stage_seconds_;
};

}  // namespace penstock
