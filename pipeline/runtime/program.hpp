#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "pipeline/runtime/lane_memory.hpp"

namespace penstock {

/// A stage's view of one lane at one size of job.
class StageLaunch final : public Launch {
 public:
  using Resources = std::vector<std::shared_ptr<void>>;

  StageLaunch(Stream& stream, Resources& resources) : stream_(&stream), resources_(&resources) {}

  CUstream_st* cuda_stream() const override { return stream_->native(); }
  void run_on_cpu(std::function<void()> kernel) const override {
    stream_->run_on_cpu(std::move(kernel));
  }
  void keep(std::shared_ptr<void> resource) const override {
    resources_->push_back(std::move(resource));
  }

 private:
  Stream* stream_;
  Resources* resources_;
};

/// What a lane enqueues to run one segment at one size of job, captured at start-up.
struct Program {
  enum class Form : std::uint8_t {
    /// One launch, which reads the clock only inside the kernels at its two ends.
    plain,
    /// The same, with a timestamp between stages.
    timed,
    /// Timed, and cut around each stateful stage to wait on other lanes' events and record its own.
    split,
  };

  struct Step {
    enum class Kind : std::uint8_t { launch, enqueue, wait, record };

    Kind kind;
    int stage = -1;
    std::unique_ptr<Graph> graph;         ///< For `launch`.
    std::unique_ptr<StageLaunch> launch;  ///< For `enqueue`: a stage that cannot be captured.
  };

  /// A `Span`, by the places of its timestamps. The last one ends at the completion's.
  struct SpanPlan {
    Span::Kind kind;
    int stage;
    std::size_t begin;
    std::size_t end;
  };

  struct Target {
    Core& core;
    Stream& stream;
    const LaneMemory& memory;
    StageLaunch::Resources& resources;
  };

  static Program capture(const Target& target, std::size_t segment, const TableLayout& layout,
                         Form form);

  std::vector<Step> steps;
  std::vector<SpanPlan> spans;
};

}  // namespace penstock
