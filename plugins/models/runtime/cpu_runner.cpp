#include <algorithm>

#include "plugins/models/runtime/runner.hpp"
#include "plugins/models/runtime/runtime_provider.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

/// A free batch is cut here, which bounds the memory that a run takes.
constexpr std::size_t kMaxBatchBytes = std::size_t{32} << 20;

class CpuRunner final : public Runner {
 public:
  CpuRunner(const FittedModel& fitted, std::size_t max_rows)
      : Runner(fitted),
        batch_(fitted.largest_batch(max_rows, kMaxBatchBytes)),
        // Left untouched, so that sizes of job which never occur cost no memory.
        input_(std::make_unique_for_overwrite<std::byte[]>(batch_ * fitted.feed().row_bytes())) {}

 private:
  std::span<const kernels::InferEntry> read(const Table& table) override {
    return {table.entries, *table.count};
  }

  int next_rows(int left) const override { return std::min(left, static_cast<int>(batch_)); }

  void run_batch(const kernels::Batch& batch) override {
    const Feed& feed = model().feed();
    const std::size_t rows = std::max<std::size_t>(batch.rows, model().fixed_batch());
    feed_cpu(feed.feeding(batch, input_.get(), rows));
    const auto outputs = model().model().run(input_.get(), feed.dims(rows));
    model().check_outputs(outputs, rows);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      collect_cpu(model().collecting(index, batch, outputs[index].data));
    }
  }

  void spoil(const kernels::SpoilArgs& args) override { spoil_cpu(args); }

  std::size_t batch_;
  std::unique_ptr<std::byte[]> input_;
};

/// Each lane runs the model on its own thread.
class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(const FittedModel& model) : model_(model) {}

  void add_needs(Needs& needs) const override { needs.capturable = false; }

  std::shared_ptr<void> set_up(const Launch& launch) override {
    return std::make_shared<CpuRunner>(model_, launch.max_rows);
  }

  void enqueue(const Launch& launch) const override {
    launch.run_on_cpu([runner = static_cast<CpuRunner*>(launch.resource),
                       table = table_of<kernels::InferEntry>(launch)] { runner->run(table); });
  }

 private:
  const FittedModel& model_;
};

}  // namespace

std::unique_ptr<Provider> make_cpu_provider(const FittedModel& model) {
  return std::make_unique<CpuProvider>(model);
}

}  // namespace penstock
