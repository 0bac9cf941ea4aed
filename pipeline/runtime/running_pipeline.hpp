#pragma once

#include "pipeline/deliver/delivery.hpp"
#include "pipeline/runtime/runtime.hpp"
#include "pipeline/schedule/dispatcher.hpp"

namespace penstock {

/// One pipeline's parts, in the order of an item's way. Each uses only those above it.
class RunningPipeline final : public Pipeline {
 public:
  /// The dispatcher must outlive it.
  RunningPipeline(PipelineOptions options, StageGraph graph, const Limits& limits,
                  DeviceParts parts, Dispatcher& its_dispatcher);

  const std::string& name() const override { return plan.options.name; }
  const Device& device() const override { return *plan.device; }
  const StageGraph& graph() const override { return plan.graph; }
  std::uint32_t lanes() const override { return plan.limits.lanes; }
  std::uint32_t max_batch() const override { return plan.limits.max_batch; }
  std::size_t files_at_once() const override;

  std::shared_ptr<Attachment> attach(SourceOptions options) override;
  bool can_adopt_from(const Pipeline& other) const override;
  bool adopt(Attachment& source, const Setting& overrides,
             std::chrono::milliseconds patience) override;
  void set_paused(bool paused) override;
  PipelineStats stats() const override;

  void detach_all(const std::string& detail = "the service stopped") const;
  void drop_queued();

  Dispatcher& dispatcher;
  const PipelinePlan plan;
  Feeds feeds;
  Intake intake;
  JobLoop jobs;
  Scheduler scheduler;
  Delivery delivery;
};

}  // namespace penstock
