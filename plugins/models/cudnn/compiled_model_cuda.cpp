#include "plugins/models/cudnn/compiled_model.hpp"

#include <malloc.h>

#include <algorithm>
#include <future>

#include "kernels/gpu.hpp"
#include "plugins/models/cudnn/tuning.hpp"

namespace penstock::cudnn {
namespace {

namespace gpu = kernels::gpu;

/// As a half and as a float, it is a number of ordinary size. Zeros would run faster than real
/// data.
constexpr int kTuningByte = 0x35;

std::size_t input_bytes_of(const LoweredModel& model) {
  return model.input().elements() * model.input().number_bytes();
}

}  // namespace

CompiledModel::Room::Room(const LoweredModel& model, std::size_t groups, DeviceMemory& memory,
                          bool has_input, bool has_cuts) {
  const auto take = [&](std::size_t bytes, int filling) {
    std::shared_ptr<std::byte> taken = memory.take(bytes);
    gpu::enqueue_fill(taken.get(), bytes, filling, gpu::worker_stream());
    return taken;
  };
  scratch = take(groups * model.network().scratch_bytes, kTuningByte);
  if (has_input) input = take(groups * input_bytes_of(model), kTuningByte);
  for (const Cut& cut : model.cuts()) {
    if (has_cuts) cuts.push_back(take(groups * count_of(cut.dims) * sizeof(float), 0));
  }
  rows = take(sizeof(std::uint32_t), 0);
  gpu::wait_for(gpu::worker_stream());
}

CompiledModel::CompiledModel(std::shared_ptr<const LoweredModel> lowered,
                             std::shared_ptr<DeviceMemory> memory)
    : lowered_(std::move(lowered)),
      memory_(std::move(memory)),
      constants_(memory_->take(lowered_->network().constants.size())),
      handle_(make_handle(nullptr)) {
  const std::vector<std::byte> constants = constants_for_tf32(lowered_->network());
  gpu::copy(constants_.get(), constants.data(), constants.size(), gpu::worker_stream());
}

void CompiledModel::prepare(std::span<const std::uint32_t> job_rows, const std::string& state_dir,
                            const std::function<bool()>& is_stopping) {
  std::set<std::size_t> sizes;
  for (const std::uint32_t rows : job_rows) sizes.insert(lowered_->groups_for(rows));
  std::erase_if(sizes, [this](std::size_t groups) { return prepared_.contains(groups); });
  if (sizes.empty()) return;

  auto made_trials = std::async(std::launch::async, [this] { return lowering::Trials(*lowered_); });
  const Room room(*lowered_, *sizes.rbegin(), *memory_, true, true);
  Layers layers;
  for (const std::size_t groups : sizes) {
    for (const lowering::Call& call : calls_of(lowered_->network(), placing_in(room, groups))) {
      const auto* layer = std::get_if<kernels::ConvolveArgs>(&call);
      if (layer && !plans_.contains(signature_of(*layer))) layers[signature_of(*layer)] = *layer;
    }
  }
  const PlanFile file(state_dir, lowered_->fitted().file().bytes(), gpu::name(), version());
  SavedPlans saved = file.read();
  std::erase_if(layers, [&](const auto& layer) { return load(layer.first, saved, file); });
  if (!layers.empty()) {
    log(LogLevel::info, lowered_->fitted().path(), ": choosing plans for ", layers.size(),
        " convolutions");
    for (auto& [signature, plan] : choose_plans(layers, *memory_, is_stopping)) {
      plans_.emplace(signature, Plans(handle_, saved[signature] = std::move(plan)));
    }
    file.write(saved);
    malloc_trim(0);  // The compilers' threads leave gigabytes in their arenas.
  }

  lowering::Trials trials = made_trials.get();
  for (const std::size_t groups : sizes) {
    const std::string fault = trials.fault_of(
        [&](const lowering::Trial& trial) { return run(trial.input(), room, groups); });
    if (fault.empty()) continue;
    throw ModelError(concat("it differs from ONNX Runtime on the CPU: ", fault, ", in a batch of ",
                            groups * lowered_->group_rows()));
  }
  prepared_.merge(sizes);
}

bool CompiledModel::load(const std::string& signature, const SavedPlans& saved,
                         const PlanFile& file) {
  if (!saved.contains(signature)) return false;
  try {
    plans_.emplace(signature, Plans(handle_, saved.at(signature)));
    return true;
  } catch (const std::exception& error) {
    log(LogLevel::debug, "a plan in ", file.path().string(), " is chosen again: ", error.what());
    return false;
  }
}

lowering::Trial::Ends CompiledModel::run(std::span<const std::byte> input, const Room& room,
                                         std::size_t groups) const {
  CUstream_st* stream = gpu::worker_stream();
  const auto workspace = memory_->take(workspace_bytes());
  const auto rows = static_cast<std::uint32_t>(groups * lowered_->group_rows());
  gpu::copy(room.rows.get(), &rows, sizeof rows, stream);
  const std::size_t each = input_bytes_of(*lowered_);
  for (std::size_t group = 0; group < groups; ++group) {
    gpu::copy(room.input.get() + group * each, &input[group == 0 ? 0 : each], each, stream);
  }
  const Handle handle = make_handle(stream);
  for (const lowering::Call& call : calls_of(lowered_->network(), placing_in(room, groups))) {
    enqueue(call, handle, workspace.get(), stream);
  }
  lowering::Trial::Ends ends;
  for (const std::size_t group : std::set<std::size_t>{0, groups - 1}) {
    std::vector<Floats>& cuts = ends.emplace_back();
    for (const Cut& cut : lowered_->cuts()) {
      const std::size_t bytes = count_of(cut.dims) * sizeof(float);
      const std::byte* from = room.cuts[cuts.size()].get() + group * bytes;
      gpu::copy(cuts.emplace_back(count_of(cut.dims)).data(), from, bytes, stream);
    }
  }
  return ends;
}

std::size_t CompiledModel::workspace_bytes() const {
  std::size_t most = 0;
  for (const auto& [signature, plans] : plans_) most = std::max(most, plans.workspace_bytes());
  return most;
}

lowering::Placing CompiledModel::placing_in(const Room& room, std::size_t groups) const {
  lowering::Placing placing{
      .groups = {reinterpret_cast<const std::uint32_t*>(room.rows.get()),
                 static_cast<int>(lowered_->group_rows()), static_cast<int>(groups)},
      .constants = constants_.get(),
      .scratch = room.scratch.get(),
      .input = room.input.get()};
  for (std::size_t k = 0; k < room.cuts.size(); ++k) {
    placing.outputs.push_back({room.cuts[k].get(), count_of(lowered_->cuts()[k].dims)});
  }
  return placing;
}

void CompiledModel::enqueue(const lowering::Call& call, const Handle& handle, std::byte* workspace,
                            CUstream_st* stream) const {
  if (const auto* layer = std::get_if<kernels::ConvolveArgs>(&call)) {
    plans_.at(signature_of(*layer)).enqueue(handle, *layer, workspace);
  }
  if (const auto* map = std::get_if<kernels::MapArgs>(&call)) map_cuda(*map, stream);
  if (const auto* window = std::get_if<kernels::WindowArgs>(&call)) window_cuda(*window, stream);
  if (const auto* line = std::get_if<kernels::LineArgs>(&call)) line_cuda(*line, stream);
  if (const auto* product = std::get_if<kernels::ProductArgs>(&call))
    product_cuda(*product, stream);
}

}  // namespace penstock::cudnn
