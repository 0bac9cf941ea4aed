#include "pipeline/plan/opening.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

class BudgetedMemory final : public DeviceMemory {
 public:
  explicit BudgetedMemory(const DeviceParts& parts)
      : arena_(parts.memory), budget_(parts.memory_budget) {}

  std::shared_ptr<std::byte> take(std::size_t bytes) override {
    const auto block = std::make_shared<Block>(arena_->take(bytes));
    return {block, block->data()};
  }

  std::shared_ptr<void> reserve(std::size_t bytes) override {
    if (budget_->limit_bytes - budget_->used_bytes < bytes) arena_->free_unused_chunks();
    if (!budget_->take(bytes)) {
      throw OutOfMemory(concat(
          "no room for ", mebibytes(bytes), " of device memory: ", mebibytes(budget_->used_bytes),
          " are in use, and ", budget_->key, " is ", budget_->limit_bytes >> 20));
    }
    return {nullptr, [budget = budget_, bytes](void*) { budget->used_bytes -= bytes; }};
  }

 private:
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<Budget> budget_;
};

DeviceStage* device_stage_of(StageGraph::Node& node) {
  return dynamic_cast<DeviceStage*>(node.stage.get());
}

class Opening final : public OpenContext {
 public:
  Opening(StageGraph& graph, const PipelineOptions& options, const DeviceParts& parts)
      : graph_(graph), options_(options), parts_(parts) {
    is_gpu = parts.device->is_gpu();
    memory = std::make_shared<BudgetedMemory>(parts);
  }

  void open(StageGraph::Node& node) {
    node_ = &node;
    try {
      node.on_device->check_device(is_gpu);
      device_stage_of(node)->open(*this);
    } catch (const NeedsCpu& error) {
      throw NeedsCpu(concat("stage ", node.name, ": ", error.what()));
    } catch (const std::exception& error) {
      throw std::runtime_error(concat("stage ", node.name, ": ", error.what()));
    }
  }

  /// A stage that has asked is ready for smaller jobs than it was told of, but for no larger ones.
  const Limits& settle() {
    graph_.renew_needs();
    // A third of the budget leaves room for pictures, decoders and a successor in a reload.
    const Budget& budget = *parts_.memory_budget;
    const std::size_t free_bytes =
        budget.limit_bytes - budget.used_bytes + parts_.memory->unlent_bytes();
    const Limits limits(options_, graph_, is_gpu,
                        std::min(budget.limit_bytes / 3, free_bytes / 3 * 2));
    if (!limits_ || limits.max_batch <= limits_->max_batch) limits_ = limits;
    return *limits_;
  }

  std::vector<std::uint32_t> job_rows() override {
    return job_sizes(settle().max_rows_of(graph_.segments[node_->segment]));
  }

  bool pad_input(Dtype dtype) override {
    const int input = node_->inputs.front();
    if (input == StageGraph::kSource || graph_.node(input).segment != node_->segment) return false;
    const auto readers = std::ranges::count_if(graph_.nodes, [input](const auto& node) {
      return std::ranges::count(node.inputs, input) > 0;
    });
    return readers == 1 && device_stage_of(graph_.nodes[input])->pad_output(dtype);
  }

 private:
  StageGraph& graph_;
  const PipelineOptions& options_;
  const DeviceParts& parts_;
  const StageGraph::Node* node_ = nullptr;
  std::optional<Limits> limits_;
};

}  // namespace

Limits open_stages(StageGraph& graph, const PipelineOptions& options, const DeviceParts& parts,
                   const RuntimeOptions& runtime) {
  Opening opening(graph, options, parts);
  opening.state_dir = runtime.state_dir;
  if (runtime.is_stopping) opening.is_stopping = runtime.is_stopping;
  for (StageGraph::Node& node : graph.nodes) {
    if (node.on_device) opening.open(node);
  }
  const Limits limits = opening.settle();
  graph.put_uncaptured_last();
  return limits;
}

}  // namespace penstock
