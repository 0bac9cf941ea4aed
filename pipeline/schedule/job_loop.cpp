#include "pipeline/schedule/job_loop.hpp"

namespace penstock {
namespace {

/// Makes all the room that the job will ever need, since the dispatcher must not allocate.
void furnish(Job& job, const PipelinePlan& plan) {
  const Limits& limits = plan.limits;
  job.items.reserve(limits.max_batch);
  job.runs.reserve(limits.max_batch);
  job.results = plan.pinned->take(plan.result_offsets.back());
  std::size_t spans = 0;
  for (const StageGraph::Segment& segment : plan.graph.segments) {
    job.rows.emplace_back(limits.max_batch);
    Job::ObjectRows& objects = job.objects.emplace_back();
    const std::uint32_t rows = limits.result_rows_of(segment);
    const std::uint32_t passes = (rows - 1) / limits.max_rows_of(segment) + 1;
    spans += 2 * (segment.stages.size() + 1) * passes;
    if (!segment.cropper) continue;
    objects.rows.reserve(rows);
    objects.left_out.resize(limits.max_batch);
  }
  job.spans.reserve(spans);
  const auto* items = reinterpret_cast<const std::byte*>(job.items.data());
  job.first_lines = {items,
                     items + 64,
                     items + sizeof(Job::Member) - 1,
                     job.runs.data(),
                     job.rows.data(),
                     job.rows[0].data(),
                     job.spans.data(),
                     &job};
}

}  // namespace

JobLoop::JobLoop(const PipelinePlan& plan)
    : done(plan.limits.jobs), free(plan.limits.jobs), jobs_(plan.limits.jobs) {
  for (Job& job : jobs_) {
    furnish(job, plan);
    free.push(&job);
  }
}

}  // namespace penstock
