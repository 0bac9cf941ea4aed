#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "pipeline/plan/pipeline_plan.hpp"
#include "pipeline/schedule/handoff.hpp"

namespace penstock {

/// A pipeline's jobs, and their way from the dispatcher to the delivery thread and back.
class JobLoop {
 public:
  explicit JobLoop(const PipelinePlan& plan);

  Handoff<Job> done;
  Handoff<Job> free;
  /// No job that is not yet in `done` accounts for any time before this.
  alignas(64) std::atomic<std::int64_t> settled_ns{0};

 private:
  std::vector<Job> jobs_;
};

}  // namespace penstock
