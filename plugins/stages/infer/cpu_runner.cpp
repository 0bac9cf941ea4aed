#include <algorithm>

#include "plugins/stages/infer/runner.hpp"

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

}  // namespace

std::unique_ptr<Runner> make_cpu_runner(const FittedModel& model, std::size_t max_rows) {
  return std::make_unique<CpuRunner>(model, max_rows);
}

}  // namespace penstock
