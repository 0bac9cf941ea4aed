#include <cerrno>
#include <cstdlib>
#include <future>
#include <iomanip>
#include <system_error>

#include "kernels/gpu.hpp"
#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/stages/infer/batch_plan.hpp"
#include "plugins/stages/infer/bound_model.hpp"
#include "plugins/stages/infer/gpu_runners.hpp"

namespace penstock {
namespace {

namespace gpu = kernels::gpu;
using kernels::InferEntry;

/// A free batch is cut here, which bounds the memory that a run takes.
constexpr std::size_t kMaxBatchBytes = std::size_t{128} << 20;

std::vector<std::size_t> sizes_for(const FittedModel& model, std::size_t max_rows) {
  if (model.fixed_batch() > 0) return {model.fixed_batch()};
  // The library refuses a buffer that is not of the size which an output declares.
  for (std::size_t index = 0; index < model.tensors().size(); ++index) {
    const Dims& declared = model.model().outputs()[index].dims;
    if (!declared.empty() && declared.front() == 1) return {1};
  }
  return batch_sizes(model.largest_batch(max_rows, kMaxBatchBytes));
}

/// It runs on the lane's launcher, so its waits hold up no other lane.
class GpuRunner final : public Runner {
 public:
  GpuRunner(const FittedModel& fitted, const GpuTarget& target, const Launch& launch, Turns& turns)
      : Runner(fitted),
        turns_(turns),
        stream_(target.stream),
        sizes_(sizes_for(fitted, launch.max_rows)),
        count_(gpu::allocate_pinned(sizeof(std::uint32_t))),
        entries_(gpu::allocate_pinned(launch.max_items * sizeof(InferEntry))),
        buffers_(fitted, sizes_.front(), [this](std::size_t bytes) {
          return memory_.emplace_back(gpu::allocate(bytes, stream_)).get();
        }) {
    gpu::wait_for(stream_);
    load(target);
    for (const BoundModel& bound : models_) costs_.push_back({bound.rows(), seconds_of(bound)});
    plan_ = plan_batches(costs_, launch.max_rows);
  }

  std::string describe_costs() const {
    std::string text;
    for (const auto [rows, seconds] : costs_) {
      text += concat(text.empty() ? "" : ", ", rows, " in ", std::fixed, std::setprecision(2),
                     seconds * 1000, " ms");
    }
    return text;
  }

 private:
  /// Side by side, since a load and a first run keep a core busy for about a second.
  void load(const GpuTarget& target) {
    std::vector<std::future<BoundModel>> loads;
    loads.reserve(sizes_.size());
    for (const std::size_t rows : sizes_) {
      loads.push_back(std::async(std::launch::async, [this, own = target, rows]() mutable {
        if (!own.engine_folder.empty()) own.engine_folder += concat('/', rows);
        try {
          BoundModel bound(model(), rows, buffers_, own);
          bound.run();
          return bound;
        } catch (const ort::Error& error) {
          throw std::runtime_error(
              concat(model().path(), " fails with ", name_of(own.provider), " on ",
                     describe(model().feed().dims(rows)), ": ", error.what(),
                     "; if the GPU's memory has run out, lower the pipeline's lanes or max_batch"));
        }
      }));
    }
    for (auto& loaded : loads) models_.push_back(loaded.get());
    gpu::wait_for(stream_);
  }

  /// The library takes its memory anew in the second run, and none after that.
  double seconds_of(const BoundModel& bound) const {
    std::int64_t least_ns = std::numeric_limits<std::int64_t>::max();
    for (int run = 0; run < 3; ++run) {
      const std::int64_t start_ns = steady_ns();
      bound.run();
      gpu::wait_for(stream_);
      least_ns = std::min(least_ns, steady_ns() - start_ns);
    }
    return to_seconds(least_ns);
  }

  std::span<const InferEntry> read(const Table& table) override {
    gpu::enqueue_download(count_.get(), table.count, sizeof *table.count, stream_);
    gpu::enqueue_download(entries_.get(), table.entries, table.max_items * sizeof(InferEntry),
                          stream_);
    gpu::wait_for(stream_);
    return {reinterpret_cast<const InferEntry*>(entries_.get()),
            *reinterpret_cast<const std::uint32_t*>(count_.get())};
  }

  int next_rows(int left) const override {
    return std::min(left, static_cast<int>(sizes_[plan_.at(left)]));
  }

  void run_batch(const kernels::Batch& batch) override {
    const auto holds_it = [&](const BoundModel& bound) {
      return std::cmp_greater_equal(bound.rows(), batch.rows);
    };
    const BoundModel& bound = *std::find_if(models_.rbegin(), models_.rend(), holds_it);
    feed_cuda(model().feed().feeding(batch, buffers_.input, bound.rows()), stream_);
    gpu::wait_for(stream_);
    {
      const std::lock_guard turn(turns_);
      bound.run();
    }
    for (std::size_t index = 0; index < buffers_.outputs.size(); ++index) {
      collect_cuda(model().collecting(index, batch, buffers_.outputs[index]), stream_);
    }
  }

  void spoil(const kernels::SpoilArgs& args) override { spoil_cuda(args, stream_); }

  Turns& turns_;
  CUstream_st* stream_;
  std::vector<std::size_t> sizes_;  ///< Largest first, as are `models_` and `costs_`.
  gpu::Memory count_;
  gpu::Memory entries_;
  std::vector<gpu::Memory> memory_;
  ModelBuffers buffers_;
  std::vector<BoundModel> models_;
  std::vector<BatchCost> costs_;
  std::vector<std::size_t> plan_;
};

std::filesystem::path make_temporary_folder() {
  std::string path = std::filesystem::temp_directory_path() / "penstock-tensorrt-XXXXXX";
  if (mkdtemp(path.data())) return path;
  throw std::system_error(errno, std::generic_category(), "cannot make " + path);
}

}  // namespace

GpuRunners::~GpuRunners() {
  std::error_code ignored;
  if (!engine_folder_.empty()) std::filesystem::remove_all(engine_folder_, ignored);
}

std::shared_ptr<Runner> GpuRunners::open(const FittedModel& model, GpuProvider provider,
                                         const Launch& launch) {
  const bool is_first = by_stream_.empty();
  Made& made = by_stream_[launch.cuda_stream()];
  if (auto runner = made.runner.lock(); runner && made.max_rows >= launch.max_rows) return runner;

  if (is_first && provider == GpuProvider::tensorrt) engine_folder_ = make_temporary_folder();
  const std::int64_t start_ns = steady_ns();
  const auto runner = std::make_shared<GpuRunner>(
      model, GpuTarget{provider, gpu::current(), launch.cuda_stream(), engine_folder_}, launch,
      turns_);
  made = {runner, launch.max_rows};
  log(is_first ? LogLevel::info : LogLevel::debug, model.path(), ": loaded on a lane with ",
      name_of(provider), " in ", (steady_ns() - start_ns) / 1'000'000, " ms; batches of ",
      runner->describe_costs());
  return runner;
}

}  // namespace penstock
