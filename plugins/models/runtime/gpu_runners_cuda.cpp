#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <iomanip>
#include <system_error>

#include "kernels/gpu.hpp"
#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/models/check.hpp"
#include "plugins/models/runtime/batch_plan.hpp"
#include "plugins/models/runtime/bound_model.hpp"
#include "plugins/models/runtime/gpu_runners.hpp"

namespace penstock {
namespace {

namespace gpu = kernels::gpu;
using kernels::InferEntry;

/// A free batch is cut here, which bounds the memory that a run takes.
constexpr std::size_t kMaxBatchBytes = std::size_t{128} << 20;
/// What the library takes for a detector's row, in all the sizes of batch, over that row's input.
constexpr std::size_t kRowBytesPerInput = 24;
constexpr std::size_t kUsualSizes = 4;
/// Other processes may take or free memory meanwhile, so a measure counts only within this factor
/// of the estimate.
constexpr std::size_t kMostSurprise = 4;

std::vector<std::size_t> sizes_for(const FittedModel& model, std::size_t max_rows,
                                   const GpuRunners::Cuts* cuts) {
  if (model.fixed_batch() > 0) return {model.fixed_batch()};
  if (cuts) return batch_sizes(cuts->model->rest_takes_batches() ? max_rows : 1);
  // The library refuses a buffer that is not of the size which an output declares.
  for (const Model::Port& output : model.model().outputs()) {
    if (!output.dims.empty() && output.dims.front() == 1) return {1};
  }
  return batch_sizes(model.largest_batch(max_rows, kMaxBatchBytes));
}

std::filesystem::path make_temporary_folder() {
  std::string path = std::filesystem::temp_directory_path() / "penstock-tensorrt-XXXXXX";
  if (mkdtemp(path.data())) return path;
  throw std::system_error(errno, std::generic_category(), "cannot make " + path);
}

}  // namespace

/// It runs on the lane's launcher, so its waits hold up no other lane.
class GpuRunners::GpuRunner final : public Runner {
 public:
  GpuRunner(GpuRunners& all, const Launch& launch, const Cuts* cuts)
      : Runner(all.model_),
        all_(all),
        cuts_(cuts),
        stream_(launch.cuda_stream()),
        sizes_(sizes_for(model(), launch.max_rows, cuts)),
        count_(gpu::allocate_pinned(sizeof(std::uint32_t))),
        entries_(gpu::allocate_pinned(launch.max_items * sizeof(InferEntry))),
        buffers_(model(), sizes_.front(), !cuts, [this](std::size_t bytes) {
          std::byte* data = memory_.emplace_back(all_.memory_->take(bytes)).get();
          gpu::enqueue_fill(data, bytes, 0, stream_);
          return data;
        }) {
    gpu::wait_for(stream_);
    all.target_.stream = stream_;
    if (all.is_first_ && !cuts) {
      try_out();
      // Only on zeros is the model known not to fail.
      gpu::enqueue_fill(buffers_.input, sizes_.front() * model().feed().row_bytes(), 0, stream_);
      gpu::wait_for(stream_);
    }
    const std::size_t before = gpu::used_bytes();
    load();
    for (const BoundModel& bound : models_) costs_.push_back({bound.rows(), seconds_of(bound)});
    const std::size_t estimate = sizes_.front() * row_bytes_for(model()) + lane_bytes_for(model());
    const std::size_t taken = std::max(gpu::used_bytes(), before) - before;
    // The rest of a lowered model may be any small part of it.
    const std::size_t least = cuts ? 0 : estimate / kMostSurprise;
    reserved_ = all.memory_->reserve(std::clamp(taken, least, kMostSurprise * estimate));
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
  /// From that group on.
  std::vector<std::byte*> inputs(std::size_t group = 0) const {
    if (!cuts_) return {buffers_.input};
    std::vector<std::byte*> inputs = cuts_->data;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      inputs[k] += group * count_of(cuts_->model->cuts()[k].dims) * sizeof(float);
    }
    return inputs;
  }

  BoundModel load_one(std::size_t rows, GpuTarget target) const {
    if (!target.engine_folder.empty()) target.engine_folder += concat('/', rows);
    try {
      BoundModel bound(model(), rows, buffers_, target, cuts_ ? cuts_->model : nullptr);
      bound.run(inputs());
      return bound;
    } catch (const ModelError& error) {
      throw ModelError(
          concat(model().path(), " fails with ", name_of(target.provider), " on ",
                 describe(model().feed().dims(rows)), ": ", error.what(),
                 "; if the GPU's memory has run out, lower the pipeline's lanes or max_batch"));
    }
  }

  /// Side by side, since a load and a first run keep a core busy for about a second.
  void load() {
    std::vector<std::future<BoundModel>> loads;
    loads.reserve(sizes_.size());
    for (const std::size_t rows : sizes_) {
      loads.push_back(
          std::async(std::launch::async, &GpuRunner::load_one, this, rows, all_.target_));
    }
    for (auto& loaded : loads) models_.push_back(loaded.get());
    gpu::wait_for(stream_);
  }

  /// TensorRT must give what the CPU gives. NHWC is taken if it does, and is faster.
  void try_out() {
    GpuTarget target = all_.target_;
    if (target.provider == GpuProvider::tensorrt) {
      const std::string fault = fault_of(load_one(sizes_.front(), target));
      if (fault.empty()) return;
      throw ModelError(
          concat("with TensorRT, ", model().path(), " differs from the CPU's: ", fault));
    }
    if (!model().feed().picture_layout()) return;
    feed_trial(0);
    try {
      const double plain_s = seconds_of(load_one(sizes_.front(), target));
      target.prefers_nhwc = true;
      const BoundModel bound = load_one(sizes_.front(), target);
      all_.target_.prefers_nhwc = seconds_of(bound) < 0.97 * plain_s && fault_of(bound).empty();
    } catch (const ModelError& error) {
      log(LogLevel::debug, "NHWC is not used: ", error.what());
    }
  }

  std::size_t trial_rows() const { return std::max<std::size_t>(model().fixed_batch(), 1); }

  /// Fills the input with copies of what it returns.
  std::vector<std::byte> feed_trial(unsigned attempt) const {
    std::vector<std::byte> input = trial_input(model(), trial_rows(), attempt);
    for (std::size_t at = 0; at < sizes_.front() / trial_rows(); ++at) {
      gpu::copy(buffers_.input + at * input.size(), input.data(), input.size(), stream_);
    }
    return input;
  }

  std::string fault_of(const BoundModel& bound) const {
    return lasting_difference([&](unsigned attempt) {
      std::vector<std::byte> input = feed_trial(attempt);
      bound.run(inputs());
      const std::vector<Floats> expected =
          outputs_of(model().model(), input.data(), model().feed().dims(trial_rows()));
      Difference found;
      for (std::size_t k = 0; k < expected.size(); ++k) {
        const Model::Port& port = model().model().outputs()[k];
        std::vector<std::byte> bytes(expected[k].size() * number_bytes(port.number));
        gpu::copy(bytes.data(), buffers_.outputs[k], bytes.size(), stream_);
        Floats got(expected[k].size());
        kernels::to_floats(bytes.data(), port.number, got);
        found.add(port.name, difference(got, expected[k]));
      }
      return found;
    });
  }

  /// The library takes its memory anew in the second run, and none after that.
  double seconds_of(const BoundModel& bound) const {
    std::int64_t least_ns = std::numeric_limits<std::int64_t>::max();
    for (int run = 0; run < 3; ++run) {
      const std::int64_t start_ns = steady_ns();
      bound.run(inputs());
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
    // The cuts lie ready, so the run starts at a whole group, and early enough to end within them.
    std::size_t group = 0;
    std::size_t skipped_rows = 0;
    if (cuts_) {
      const std::size_t group_rows = cuts_->model->group_rows();
      group = std::min(batch.first / group_rows, cuts_->groups - bound.rows() / group_rows);
      skipped_rows = batch.first - group * group_rows;
    } else {
      feed_cuda(model().feed().feeding(batch, buffers_.input, bound.rows()), stream_);
      gpu::wait_for(stream_);
    }
    {
      const std::lock_guard turn(all_.turns_);
      bound.run(inputs(group));
    }
    for (std::size_t index = 0; index < buffers_.outputs.size(); ++index) {
      kernels::CollectArgs args = model().collecting(index, batch, buffers_.outputs[index]);
      args.tensor += skipped_rows * args.count * number_bytes(args.number);
      collect_cuda(args, stream_);
    }
    // The library may write the next batch's outputs from outside the stream.
    if (cuts_) gpu::wait_for(stream_);
  }

  void spoil(const kernels::SpoilArgs& args) override { spoil_cuda(args, stream_); }

  GpuRunners& all_;
  const Cuts* cuts_;
  CUstream_st* stream_;
  std::vector<std::size_t> sizes_;  ///< Largest first, as are `models_` and `costs_`.
  gpu::Memory count_;
  gpu::Memory entries_;
  std::vector<gpu::Memory> memory_;
  std::shared_ptr<void> reserved_;
  ModelBuffers buffers_;
  std::vector<BoundModel> models_;
  std::vector<BatchCost> costs_;
  std::vector<std::size_t> plan_;
};

std::size_t GpuRunners::row_bytes_for(const FittedModel& model) {
  return kRowBytesPerInput * model.feed().row_bytes() + model.output_bytes();
}

std::size_t GpuRunners::lane_bytes_for(const FittedModel& model) {
  constexpr std::size_t kSessionBytes = std::size_t{32} << 20;
  return (model.fixed_batch() > 0 ? 1 : kUsualSizes) *
         (model.file().bytes().size() + kSessionBytes);
}

GpuRunners::GpuRunners(const FittedModel& model, GpuProvider provider, bool in_halves,
                       std::shared_ptr<DeviceMemory> memory)
    : model_(model),
      target_{.provider = provider, .index = gpu::current(), .in_halves = in_halves},
      memory_(std::move(memory)) {
  // TensorRT builds for minutes, so the lanes after the first read what it built.
  if (provider == GpuProvider::tensorrt) target_.engine_folder = make_temporary_folder();
}

GpuRunners::~GpuRunners() {
  std::error_code ignored;
  if (!target_.engine_folder.empty()) std::filesystem::remove_all(target_.engine_folder, ignored);
}

std::unique_ptr<Runner> GpuRunners::open(const Launch& launch, const Cuts* cuts) {
  const std::int64_t start_ns = steady_ns();
  auto runner = std::make_unique<GpuRunner>(*this, launch, cuts);
  log(std::exchange(is_first_, false) ? LogLevel::info : LogLevel::debug, model_.path(),
      cuts ? ": its rest" : ":", " loaded on a lane with ", name_of(target_.provider),
      target_.prefers_nhwc ? " and NHWC" : "", " in ", (steady_ns() - start_ns) / 1'000'000,
      " ms; batches of ", runner->describe_costs());
  return runner;
}

}  // namespace penstock
