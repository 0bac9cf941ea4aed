#include "plugins/models/runtime/bound_model.hpp"

#include <map>
#include <set>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/models/runtime/ort.hpp"
#include "plugins/models/tensors.hpp"

namespace penstock {
namespace {

/// With sizes known, the library works out at load what a model computes from them, which it would
/// otherwise do on the CPU in every run.
void fix_sizes(OrtSessionOptions* options, const Model::Port& port, const Dims& dims) {
  std::map<std::string, std::set<std::int64_t>> by_name;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    by_name[port.dim_names[axis]].insert(dims[axis]);
  }
  for (const auto& [name, sizes] : by_name) {
    // Some exports give one name, such as "?", to sizes that differ.
    if (name.empty() || sizes.size() > 1) continue;
    Ort::ThrowOnError(
        Ort::GetApi().AddFreeDimensionOverrideByName(options, name.c_str(), *sizes.begin()));
  }
}

Model load(const FittedModel& fitted, std::size_t rows, const std::optional<GpuTarget>& gpu,
           const LoweredModel* lowered) {
  const auto adjust = [&](OrtSessionOptions* options) {
    if (!lowered) fix_sizes(options, fitted.input(), fitted.feed().dims(rows));
    if (gpu) add_providers(options, *gpu);
  };
  return lowered ? Model(lowered->rest(lowered->groups_for(rows)), 1, adjust)
                 : Model(fitted.file().bytes(), 1, adjust);
}

}  // namespace

ModelBuffers::ModelBuffers(const FittedModel& model, std::size_t rows, bool has_input,
                           const std::function<std::byte*(std::size_t)>& allocate)
    : input(has_input ? allocate(rows * model.feed().row_bytes()) : nullptr) {
  for (const Model::Port& port : model.model().outputs()) {
    const std::size_t count = elements_of(model.tensors()[outputs.size()]);
    outputs.push_back(allocate(rows * count * number_bytes(port.number)));
  }
}

BoundModel::BoundModel(const FittedModel& fitted, std::size_t rows, const ModelBuffers& buffers,
                       const std::optional<GpuTarget>& gpu, const LoweredModel* lowered)
    : rows_(rows),
      gpu_(gpu ? std::optional(gpu->index) : std::nullopt),
      model_(load(fitted, rows, gpu, lowered)),
      stream_(gpu ? gpu->stream : nullptr) {
  for (std::size_t k = 0; k < model_.inputs().size(); ++k) {
    input_dims_.push_back(lowered ? lowered->cut_dims(k, lowered->groups_for(rows))
                                  : fitted.feed().dims(rows));
  }
  for (std::size_t k = 0; k < buffers.outputs.size(); ++k) {
    outputs_.push_back({buffers.outputs[k], fitted.output_dims(k, rows)});
  }
}

void BoundModel::Wait::operator()([[maybe_unused]] CUstream_st* stream) const noexcept {
#ifdef PENSTOCK_WITH_CUDA
  try {
    kernels::gpu::wait_for(stream);
  } catch (const std::runtime_error& error) {
    log(LogLevel::debug, "a model's stream has stopped: ", error.what());
  }
#endif
}

void BoundModel::run(std::span<std::byte* const> inputs, bool waits) const {
  std::vector<Model::Bound> bound;
  bound.reserve(inputs.size());
  for (std::byte* input : inputs) bound.push_back({input, input_dims_.at(bound.size())});
  model_.run(bound, outputs_, gpu_, waits);
}

}  // namespace penstock
