#include "plugins/models/cudnn/cudnn_provider.hpp"

#include <iomanip>
#include <mutex>

#include "kernels/gpu.hpp"
#include "pipeline/api/clock.hpp"
#include "plugins/models/cudnn/compiled_model.hpp"
#include "plugins/models/runtime/gpu_runners.hpp"
#include "plugins/models/runtime/runtime_provider.hpp"
#include "plugins/stages/views.hpp"

namespace penstock::cudnn {
namespace {

using kernels::InferEntry;

/// Pipelines that have one model on one GPU share its weights and plans.
std::shared_ptr<CompiledModel> compiled_for(const std::shared_ptr<const FittedModel>& model,
                                            bool in_halves, const OpenContext& context) {
  static std::mutex mutex;
  static std::map<std::tuple<const FittedModel*, int, bool>, std::weak_ptr<CompiledModel>> all;
  const std::scoped_lock lock(mutex);
  std::erase_if(all, [](const auto& each) { return each.second.expired(); });
  std::weak_ptr<CompiledModel>& known = all[{model.get(), kernels::gpu::current(), in_halves}];
  std::shared_ptr<CompiledModel> compiled = known.lock();
  if (compiled) return compiled;
  const std::shared_ptr<const LoweredModel> lowered(
      new LoweredModel(*model, in_halves), [model](const LoweredModel* own) { delete own; });
  known = compiled = std::make_shared<CompiledModel>(lowered, context.memory);
  return compiled;
}

class CudnnProvider final : public Provider {
 public:
  CudnnProvider(std::shared_ptr<CompiledModel> compiled, std::shared_ptr<DeviceMemory> memory)
      : compiled_(std::move(compiled)),
        model_(compiled_->lowered()),
        fitted_(model_.fitted()),
        memory_(std::move(memory)),
        is_by_row_(model_.group_rows() == 1 && fitted_.feed().picture_layout()),
        writes_in_place_(is_by_row_ && !model_.has_rest()),
        reads_in_place_(is_by_row_) {
    if (model_.has_rest()) rest_.emplace(fitted_, GpuProvider::cuda, false, memory_);
  }

  void prepare(OpenContext& context) {
    compiled_->prepare(context.job_rows(), context.state_dir, context.is_stopping);
    reads_in_place_ =
        is_by_row_ && context.pad_input(model_.input().is_half ? Dtype::f16 : Dtype::f32);
  }

  void add_needs(Needs& needs) const override {
    needs.capturable = !model_.has_rest();
    std::size_t bytes = model_.network().scratch_bytes + 1;
    if (!reads_in_place_) bytes += model_.input().elements() * model_.input().number_bytes();
    for (const Cut& cut : model_.cuts()) {
      // The rest has tensors of its own, which are seldom larger than what it is given.
      if (!writes_in_place_) bytes += 3 * count_of(cut.dims) * sizeof(float);
    }
    needs.own_bytes = bytes / model_.group_rows();
    needs.own_lane_bytes = compiled_->workspace_bytes() + (model_.group_rows() > 1 ? bytes : 0);
    if (model_.has_rest()) needs.own_lane_bytes += GpuRunners::lane_bytes_for(fitted_);
  }

  std::shared_ptr<void> set_up(const Launch& launch) override {
    return lanes_.get(launch, [&] { return std::make_shared<Lane>(*this, launch); });
  }

  void enqueue(const Launch& launch) const override {
    if (!model_.has_rest()) return enqueue_captured_part(launch);
    static_cast<Lane*>(launch.resource)->rest->run(table_of<InferEntry>(launch));
  }

  void enqueue_captured_part(const Launch& launch) const override {
    const Lane& lane = *static_cast<const Lane*>(launch.resource);
    CUstream_st* stream = launch.cuda_stream();
    const auto table = table_of<InferEntry>(launch);
    lowering::Placing placing =
        compiled_->placing_in(lane.room, model_.groups_for(launch.max_rows));
    if (writes_in_place_) {
      placing.groups.rows = launch.count;
      const auto row_floats = static_cast<std::int64_t>(fitted_.output_bytes() / sizeof(float));
      for (const Tensor& tensor : fitted_.tensors()) {
        placing.outputs.push_back({launch.output + tensor.offset_bytes, row_floats});
      }
    } else {
      kernels::count_rows_cuda({table, reinterpret_cast<std::uint32_t*>(lane.room.rows.get())},
                               stream);
    }
    const kernels::Batch batch{.entries = table.entries,
                               .rows = static_cast<int>(launch.max_rows),
                               .counted = placing.groups.rows};
    if (reads_in_place_) {
      placing.input = launch.input;
    } else if (fitted_.feed().picture_layout()) {
      kernels::pad_cuda({table, picture_of(fitted_.feed().given()), model_.input().is_half,
                         lane.room.input.get()},
                        stream);
    } else {
      feed_cuda(fitted_.feed().feeding(batch, lane.room.input.get(), launch.max_rows), stream);
    }
    for (const lowering::Call& call : calls_of(model_.network(), placing)) {
      compiled_->enqueue(call, lane.handle, lane.workspace.get(), stream);
    }
    for (std::size_t k = 0; k < lane.room.cuts.size() && !model_.has_rest(); ++k) {
      kernels::CollectArgs args = fitted_.collecting(k, batch, lane.room.cuts[k].get());
      args.number = kernels::Number::f32;
      collect_cuda(args, stream);
    }
  }

 private:
  struct Lane {
    Lane(CudnnProvider& all, const Launch& launch)
        : compiled(all.compiled_),
          cuts{.model = &all.model_, .groups = all.model_.groups_for(launch.max_rows)},
          room(all.model_, cuts.groups, *all.memory_, !all.reads_in_place_, !all.writes_in_place_),
          workspace(all.memory_->take(compiled->workspace_bytes())),
          handle(make_handle(launch.cuda_stream())) {
      for (const auto& cut : room.cuts) cuts.data.push_back(cut.get());
      if (all.rest_) rest = all.rest_->open(launch, &cuts);
    }

    std::shared_ptr<CompiledModel> compiled;
    GpuRunners::Cuts cuts;
    CompiledModel::Room room;
    std::shared_ptr<std::byte> workspace;
    Handle handle;
    std::unique_ptr<Runner> rest;
  };

  std::shared_ptr<CompiledModel> compiled_;
  const LoweredModel& model_;
  const FittedModel& fitted_;
  std::shared_ptr<DeviceMemory> memory_;
  /// Each item is one row and one group, so the rows of the stages around it serve as its own.
  const bool is_by_row_;
  const bool writes_in_place_;
  bool reads_in_place_;  ///< Until it is prepared, whether it may.
  std::optional<GpuRunners> rest_;
  ByLane<Lane> lanes_;
};

}  // namespace

void open(std::unique_ptr<Provider>& provider, const std::shared_ptr<const FittedModel>& model,
          bool in_halves, bool is_named, OpenContext& context) {
  const std::int64_t start_ns = steady_ns();
  const std::shared_ptr<CompiledModel> compiled = compiled_for(model, in_halves, context);
  const LoweredModel& lowered = compiled->lowered();
  if (lowered.has_rest()) {
    if (!lowered.has_layers() && !is_named) {
      throw NothingToGain(concat("no convolution of it is lowered: ", lowered.summary()));
    }
    if (const std::string& why = why_unusable(GpuProvider::cuda); !why.empty()) {
      throw ModelError(concat(lowered.summary(), ", but ", why));
    }
  }
  auto own = std::make_unique<CudnnProvider>(compiled, context.memory);
  CudnnProvider& opening = *own;
  provider = std::move(own);
  opening.prepare(context);
  log(LogLevel::info, model->path(), ": runs with cuDNN ", version(), " in ",
      in_halves ? "f16" : "f32", ", set up in ", std::fixed, std::setprecision(1),
      to_seconds(steady_ns() - start_ns), " s: ", lowered.summary());
}

}  // namespace penstock::cudnn
