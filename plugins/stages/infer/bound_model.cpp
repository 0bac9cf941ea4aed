#include "plugins/stages/infer/bound_model.hpp"

#include <map>
#include <set>

#include "kernels/gpu.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/stages/infer/tensors.hpp"

namespace penstock {
namespace {

/// With sizes known, the library works out at load what a model computes from them, which it would
/// otherwise do on the CPU in every run.
void fix_sizes(ort::SessionOptions* options, const Model::Port& port, const Dims& dims) {
  std::map<std::string, std::set<std::int64_t>> by_name;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    by_name[port.dim_names[axis]].insert(dims[axis]);
  }
  for (const auto& [name, sizes] : by_name) {
    // Some exports give one name, such as "?", to sizes that differ.
    if (name.empty() || sizes.size() > 1) continue;
    ort::kAddFreeDimensionOverrideByName(options, name.c_str(), *sizes.begin());
  }
}

}  // namespace

ModelBuffers::ModelBuffers(const FittedModel& model, std::size_t rows,
                           const std::function<std::byte*(std::size_t)>& allocate)
    : input(allocate(rows * model.feed().row_bytes())) {
  for (const Model::Port& port : model.model().outputs()) {
    const std::size_t count = elements_of(model.tensors()[outputs.size()]);
    outputs.push_back(allocate(rows * count * number_bytes(port.number)));
  }
}

BoundModel::BoundModel(const FittedModel& fitted, std::size_t rows, const ModelBuffers& buffers,
                       const std::optional<GpuTarget>& gpu)
    : rows_(rows),
      model_(fitted.path(), 1,
             [&](ort::SessionOptions* options) {
               const Model::Port& port = fitted.model().input();
               fix_sizes(options, port, fitted.feed().dims(rows));
               if (gpu) add_providers(options, *gpu, port.number == kernels::Number::f16);
             }),
      memory_(ort::make<ort::MemoryInfo>(ort::kCreateMemoryInfo, gpu ? "Cuda" : "Cpu",
                                         ort::kPlainAllocator, gpu ? gpu->index : 0,
                                         ort::kDefaultMemory)),
      input_(tensor_at(buffers.input, *memory_, fitted.model().input().number,
                       fitted.feed().dims(rows))),
      stream_(gpu ? gpu->stream : nullptr) {
  const std::vector<Model::Port>& ports = fitted.model().outputs();
  if (model_.outputs().size() != ports.size()) throw ort::Error("its file has changed");
  for (std::size_t index = 0; index < ports.size(); ++index) {
    outputs_.push_back(tensor_at(buffers.outputs[index], *memory_, ports[index].number,
                                 fitted.output_dims(index, rows)));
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

void BoundModel::run(const ort::RunOptions* options) const {
  std::vector<ort::Value*> outputs;
  outputs.reserve(outputs_.size());
  for (const auto& output : outputs_) outputs.push_back(output.get());
  model_.run(*input_, outputs, options);
}

}  // namespace penstock
