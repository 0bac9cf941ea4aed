#include "pipeline/timeline/timeline.hpp"

#include "pipeline/api/clock.hpp"

namespace penstock {

JobTimeline::JobTimeline(const PipelinePlan& plan) : plan_(plan), whole_(plan.start_ns) {
  for (std::uint32_t lane = 0; lane < plan.limits.lanes; ++lane) lanes_.emplace_back(plan.start_ns);
  for (const auto& node : plan.graph.nodes) {
    stage_names_.emplace_back(node.name);
    stage_seconds_.emplace_back(kSecondsBounds);
  }
}

void JobTimeline::add(Job& job) {
  if (job.spans.empty() || job.lost) return;
  if (plan_.on_gpu) {
    clock_.observe(job.launched_ns, job.spans.front().begin_ns, job.spans.back().end_ns,
                   job.seen_ns);
  }
  for (Span& span : job.spans) {
    span.begin_ns = clock_.to_host(span.begin_ns);
    span.end_ns = clock_.to_host(span.end_ns);
    if (span.kind == Span::Kind::stage) {
      stage_seconds_[span.stage].observe(to_seconds(span.end_ns - span.begin_ns));
    }
  }
  whole_.add(job.ready_ns, job.spans);
  lanes_[job.lane].add(job.ready_ns, job.spans);
  if (plan_.options.on_job) {
    plan_.options.on_job({.pipeline = plan_.options.name,
                          .stage_names = stage_names_,
                          .job = job.serial,
                          .lane = job.lane,
                          .items = static_cast<std::uint32_t>(job.items.size()),
                          .stolen = job.stolen,
                          .ready_ns = job.ready_ns,
                          .launched_ns = job.launched_ns,
                          .spans = job.spans});
  }
}

void JobTimeline::settle(std::int64_t until_ns) {
  if (!plan_.options.timing) return;
  whole_.settle(until_ns);
  for (GapMeter& lane : lanes_) lane.settle(until_ns);
}

void JobTimeline::read(PipelineStats& stats) const {
  stats.time = whole_.read();
  for (const GapMeter& lane : lanes_) stats.lanes.push_back(lane.read());
  for (std::size_t stage = 0; stage < stage_seconds_.size(); ++stage) {
    stats.stages[stage].seconds = stage_seconds_[stage].read();
  }
}

}  // namespace penstock
