#include "pipeline/runtime/running_pipeline.hpp"

#include <algorithm>

#include "pipeline/intake/handover.hpp"

namespace penstock {

RunningPipeline::RunningPipeline(PipelineOptions options, StageGraph graph, const Limits& limits,
                                 DeviceParts parts, Dispatcher& its_dispatcher)
    : dispatcher(its_dispatcher),
      plan(std::move(options), std::move(graph), limits, std::move(parts)),
      intake(plan, feeds, dispatcher.bell()),
      jobs(plan),
      scheduler(intake, jobs, dispatcher.submitter()),
      delivery(intake, jobs, feeds) {}

/// A video keeps one of NVDEC's engines busy for only part of the time, and a photo spends half of
/// its time outside the decoder. The memory that each is allowed is more than one of 4K takes.
std::size_t RunningPipeline::files_at_once() const {
  constexpr std::size_t kLeast = 8;
  constexpr std::size_t kMost = 64;
  if (!plan.on_gpu) return kLeast;
  return std::clamp(std::min(plan.memory->limit_bytes() >> 30, plan.pinned->limit_bytes() >> 27),
                    kLeast, kMost);
}

std::shared_ptr<Attachment> RunningPipeline::attach(SourceOptions options) {
  return SourcePort::attach(intake, std::move(options));
}

/// A source has been told its device and its block, and with no stages it decodes nothing.
bool RunningPipeline::can_adopt_from(const Pipeline& other) const {
  const StageGraph& before = other.graph();
  return other.name() == name() && &other.device() == &device() &&
         before.source.kind == graph().source.kind && before.source.block == graph().source.block &&
         before.nodes.empty() == graph().nodes.empty();
}

bool RunningPipeline::adopt(Attachment& source, const Setting& overrides,
                            std::chrono::milliseconds patience) {
  return Handover::run(dynamic_cast<SourcePort&>(source), intake, overrides, patience);
}

void RunningPipeline::set_paused(bool paused) {
  intake.paused = paused;
  intake.dispatcher_bell.ring();
}

PipelineStats RunningPipeline::stats() const {
  const LaunchCounts& counts = scheduler.counts();
  PipelineStats stats{.graph_launches = counts.graph_launches.read(),
                      .graph_captures = counts.graph_captures.read(),
                      .steals = counts.steals.read(),
                      .uploaded_bytes = counts.uploaded_bytes.read(),
                      .downloaded_bytes = counts.downloaded_bytes.read(),
                      .host_copied_bytes = intake.host_copied_bytes,
                      .paused = intake.paused};
  delivery.read(stats);
  return stats;
}

void RunningPipeline::detach_all(const std::string& detail) const {
  for (const auto& source : intake.sources()) source->detach(SourceState::ended, detail);
}

void RunningPipeline::drop_queued() {
  for (const auto& source : intake.sources()) source->ring.discard(DropReason::shutdown);
  intake.flushing = true;
  intake.ask_for_sweep();
}

}  // namespace penstock
