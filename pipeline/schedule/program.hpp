#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pipeline/schedule/lane_memory.hpp"

namespace penstock {

/// A stage's view of one lane at one size of job.
class StageLaunch final : public Launch {
 public:
  /// Has the stage set itself up.
  StageLaunch(const StageGraph::Node& node, int stage, Stream& stream, const LaneMemory& memory,
              const TableLayout& layout, std::size_t place);

  CUstream_st* cuda_stream() const override { return stream_->native(); }
  void run_on_cpu(std::function<void()> kernel) const override {
    stream_->run_on_cpu(std::move(kernel));
  }

  /// Has the stage enqueue its kernels, or that part of them, under its name in a profiler.
  void enqueue(void (DeviceStage::*part)(const Launch&) const = &DeviceStage::enqueue) const;

  int stage() const { return stage_; }

 private:
  const StageGraph::Node* node_;
  int stage_;
  Stream* stream_;
  std::shared_ptr<void> resource_;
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
    /// Timed, with a gather that is wide enough to fill the link with one item.
    wide,
  };
  static constexpr std::size_t kForms = 4;

  struct Step {
    enum class Kind : std::uint8_t { launch, enqueue, wait, record, download };

    Kind kind;
    int stage = -1;
    std::unique_ptr<Graph> graph;         ///< For `launch`.
    const StageLaunch* launch = nullptr;  ///< For `enqueue`: a stage that cannot be captured.
  };

  /// A `Span`, by the places of its timestamps. The last one ends at the completion's.
  struct SpanPlan {
    Span::Kind kind;
    int stage;
    std::size_t begin;
    std::size_t end;
  };

  struct Target {
    const PipelinePlan& plan;
    Stream& stream;
    const LaneMemory& memory;
    const TableLayout& layout;
    std::span<const StageLaunch> stages;  ///< They must outlive the program.
    bool gathers_items;
  };

  static Program capture(const Target& target, Form form);

  std::vector<Step> steps;
  /// How many are the dispatcher's. The rest, from a stage that cannot be captured, are the
  /// launcher's. They have no state, since only the dispatcher can order that among the lanes.
  std::size_t quick_steps = 0;
  std::size_t launches = 0;  ///< Of graphs.
  std::vector<SpanPlan> spans;
};

}  // namespace penstock
