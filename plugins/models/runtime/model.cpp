#include "plugins/models/runtime/model.hpp"

#include <algorithm>
#include <array>

#include "plugins/models/runtime/ort.hpp"

namespace penstock {
namespace {

/// In the order of `kernels::Number`.
constexpr std::array kTypes{OnnxType::u8,  OnnxType::i8,  OnnxType::i32, OnnxType::i64,
                            OnnxType::f16, OnnxType::f32, OnnxType::f64};

Model::Port port_of(const Ort::AllocatedStringPtr& name, const Ort::TypeInfo& type) {
  Model::Port port{name.get()};
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return port;
  const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
  const auto known = std::ranges::find(kTypes, static_cast<OnnxType>(tensor.GetElementType()));
  if (known == kTypes.end()) return port;
  port.is_of_numbers = true;
  port.number = static_cast<kernels::Number>(known - kTypes.begin());
  port.dims = tensor.GetShape();
  std::vector<const char*> names(port.dims.size());
  tensor.GetSymbolicDimensions(names.data(), names.size());
  port.dim_names.assign(names.begin(), names.end());
  return port;
}

std::vector<const char*> names_of(const std::vector<Model::Port>& ports) {
  std::vector<const char*> names;
  names.reserve(ports.size());
  for (const Model::Port& port : ports) names.push_back(port.name.c_str());
  return names;
}

std::vector<Ort::Value> values_of(const std::vector<Model::Port>& ports,
                                  std::span<const Model::Bound> tensors, std::optional<int> gpu) {
  const Ort::MemoryInfo memory(gpu ? "Cuda" : "Cpu", OrtDeviceAllocator, gpu.value_or(0),
                               OrtMemTypeDefault);
  std::vector<Ort::Value> values;
  for (const auto& [data, dims] : tensors) {
    const OnnxType type = kTypes.at(static_cast<std::size_t>(ports.at(values.size()).number));
    values.push_back(Ort::Value::CreateTensor(memory, data, count_of(dims) * number_bytes(type),
                                              dims.data(), dims.size(),
                                              static_cast<ONNXTensorElementDataType>(type)));
  }
  return values;
}

Ort::SessionOptions options_for(int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  // Threads that spin between runs would take their cores from the decoders.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  return options;
}

}  // namespace

struct Model::Session : Ort::Session {
  using Ort::Session::Session;
};

Model::Model(const std::string& bytes, int threads,
             const std::function<void(OrtSessionOptions*)>& adjust) {
  ort::call([&] {
    const Ort::SessionOptions options = options_for(threads);
    if (adjust) adjust(options);
    session_ = std::make_shared<Session>(ort::environment(), bytes.data(), bytes.size(), options);
    const Ort::AllocatorWithDefaultOptions allocator;
    for (std::size_t k = 0; k < session_->GetInputCount(); ++k) {
      inputs_.push_back(
          port_of(session_->GetInputNameAllocated(k, allocator), session_->GetInputTypeInfo(k)));
    }
    for (std::size_t k = 0; k < session_->GetOutputCount(); ++k) {
      Port port =
          port_of(session_->GetOutputNameAllocated(k, allocator), session_->GetOutputTypeInfo(k));
      if (port.is_of_numbers) outputs_.push_back(std::move(port));
    }
  });
  if (outputs_.empty()) throw ModelError("none of its outputs is a tensor of numbers");
}

void Model::run(std::span<const Bound> inputs, std::span<const Bound> outputs,
                std::optional<int> gpu, bool waits) const {
  ort::call([&] {
    Ort::RunOptions options;
    if (!waits) options.AddConfigEntry("disable_synchronize_execution_providers", "1");
    session_->Run(options, names_of(inputs_).data(), values_of(inputs_, inputs, gpu).data(),
                  inputs.size(), names_of(outputs_).data(),
                  values_of(outputs_, outputs, gpu).data(), outputs.size());
  });
}

std::vector<Model::Output> Model::run(std::byte* input, const Dims& dims) const {
  return ort::call([&] {
    const std::array given{Bound{input, dims}};
    std::vector<Output> outputs;
    for (Ort::Value& value : session_->Run(Ort::RunOptions(nullptr), names_of(inputs_).data(),
                                           values_of(inputs_, given, std::nullopt).data(), 1,
                                           names_of(outputs_).data(), outputs_.size())) {
      const auto owner = std::make_shared<Ort::Value>(std::move(value));
      outputs.push_back({owner, owner->GetTensorData<std::byte>(),
                         owner->GetTensorTypeAndShapeInfo().GetShape()});
    }
    return outputs;
  });
}

std::vector<Constant> evaluate(const std::string& bytes) {
  return ort::call([&] {
    Ort::SessionOptions options = options_for(1);
    options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).DisableCpuMemArena();
    Ort::Session session(ort::environment(), bytes.data(), bytes.size(), options);
    const Ort::AllocatorWithDefaultOptions allocator;
    std::vector<Model::Port> ports(session.GetOutputCount());
    for (std::size_t k = 0; k < ports.size(); ++k) {
      ports[k].name = session.GetOutputNameAllocated(k, allocator).get();
    }
    std::vector<Constant> results;
    for (const Ort::Value& value : session.Run(Ort::RunOptions(nullptr), nullptr, nullptr, 0,
                                               names_of(ports).data(), ports.size())) {
      if (!value.IsTensor()) throw ModelError("it gives no tensor");
      const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
      Constant& result = results.emplace_back(
          Constant{static_cast<OnnxType>(info.GetElementType()), info.GetShape()});
      if (number_bytes(result.type) == 0) throw ModelError("it gives an unknown type");
      const std::size_t size = count_of(result.dims) * number_bytes(result.type);
      if (size > 0) result.bytes.assign(value.GetTensorData<char>(), size);
    }
    return results;
  });
}

}  // namespace penstock
