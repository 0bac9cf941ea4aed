#include "plugins/stages/infer/model.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// In the order of `kernels::Number`.
constexpr std::array kTypes{ort::Type::u8,  ort::Type::i8,  ort::Type::i32, ort::Type::i64,
                            ort::Type::f16, ort::Type::f32, ort::Type::f64};

ort::Allocator* allocator() {
  return ort::get<ort::Allocator*>(ort::kGetAllocatorWithDefaultOptions);
}

std::string take_text(char* text) {
  if (!text) return "";
  std::string copy = text;
  ort::kAllocatorFree(allocator(), text);
  return copy;
}

Dims dims_of(const ort::TensorInfo* info) {
  Dims dims(ort::get<std::size_t>(ort::kGetDimensionsCount, info));
  ort::kGetDimensions(info, dims.data(), dims.size());
  return dims;
}

/// None unless it is a tensor of numbers.
std::optional<Model::Port> port_of(const std::string& name, const ort::TypeInfo* type) {
  const auto* tensor = ort::get<const ort::TensorInfo*>(ort::kCastTypeInfoToTensorInfo, type);
  if (!tensor) return std::nullopt;
  const auto known =
      std::ranges::find(kTypes, ort::get<ort::Type>(ort::kGetTensorElementType, tensor));
  if (known == kTypes.end()) return std::nullopt;
  const Dims dims = dims_of(tensor);
  std::vector<const char*> names(dims.size());
  ort::kGetSymbolicDimensions(tensor, names.data(), names.size());
  return Model::Port{name,
                     static_cast<kernels::Number>(known - kTypes.begin()),
                     dims,
                     {names.begin(), names.end()}};
}

}  // namespace

std::string describe(const Dims& dims) {
  std::string text;
  for (const std::int64_t size : dims) {
    text += concat(text.empty() ? "" : ", ", size < 0 ? "?" : std::to_string(size));
  }
  return concat('[', text, ']');
}

ort::Owned<ort::Value> tensor_at(std::byte* data, const ort::MemoryInfo& memory,
                                 kernels::Number number, const Dims& dims) {
  std::size_t bytes = number_bytes(number);
  for (const std::int64_t size : dims) bytes *= size;
  return ort::make<ort::Value>(ort::kCreateTensorWithDataAsOrtValue, &memory, data, bytes,
                               dims.data(), dims.size(),
                               kTypes.at(static_cast<std::size_t>(number)));
}

Model::Model(const std::string& path, int threads,
             const std::function<void(ort::SessionOptions*)>& adjust) {
  const ort::Env* env = ort::environment();
  const auto options = ort::make<ort::SessionOptions>(ort::kCreateSessionOptions);
  ort::kSetIntraOpNumThreads(options.get(), threads);
  // Threads that spin between runs would take their cores from the decoders.
  ort::kAddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0");
  if (adjust) adjust(options.get());
  memory_ = ort::make<ort::MemoryInfo>(ort::kCreateCpuMemoryInfo, ort::kPlainAllocator,
                                       ort::kDefaultMemory);
  session_ = ort::make<ort::Session>(ort::kCreateSession, env, path.c_str(), options.get());
  read_ports();
}

void Model::read_ports() {
  const ort::Session* session = session_.get();
  const auto inputs = ort::get<std::size_t>(ort::kSessionGetInputCount, session);
  std::string names;
  for (std::size_t index = 0; index < inputs; ++index) {
    names += index == 0 ? "" : ", ";
    names += take_text(ort::get<char*>(ort::kSessionGetInputName, session, index, allocator()));
  }
  if (inputs != 1) {
    throw ort::Error(concat("it has ", inputs, " inputs (", names, "); export it with one"));
  }
  const auto input =
      port_of(names, ort::make<ort::TypeInfo>(ort::kSessionGetInputTypeInfo, session, 0U).get());
  if (!input) throw ort::Error("its input is not a tensor of f32, f16 or u8");
  input_ = *input;

  const auto outputs = ort::get<std::size_t>(ort::kSessionGetOutputCount, session);
  for (std::size_t index = 0; index < outputs; ++index) {
    const auto output =
        port_of(take_text(ort::get<char*>(ort::kSessionGetOutputName, session, index, allocator())),
                ort::make<ort::TypeInfo>(ort::kSessionGetOutputTypeInfo, session, index).get());
    if (output) outputs_.push_back(*output);
  }
  if (outputs_.empty()) throw ort::Error("none of its outputs is a tensor of numbers");
}

std::string Model::metadata(const char* key) const {
  const auto all = ort::make<ort::Metadata>(ort::kSessionGetModelMetadata, session_.get());
  return take_text(
      ort::get<char*>(ort::kModelMetadataLookupCustomMetadataMap, all.get(), allocator(), key));
}

void Model::run(const ort::Value& input, std::span<ort::Value*> outputs,
                const ort::RunOptions* options) const {
  const char* input_name = input_.name.c_str();
  const ort::Value* input_value = &input;
  std::vector<const char*> names;
  names.reserve(outputs_.size());
  for (const Port& port : outputs_) names.push_back(port.name.c_str());
  ort::kRun(session_.get(), options, &input_name, &input_value, 1, names.data(), names.size(),
            outputs.data());
}

std::vector<Model::Output> Model::run(std::byte* input, const Dims& dims) const {
  std::vector<ort::Value*> values(outputs_.size());
  std::vector<Output> outputs(outputs_.size());
  run(*tensor_at(input, *memory_, input_.number, dims), values, nullptr);
  for (std::size_t index = 0; index < values.size(); ++index) {
    outputs[index].owner.reset(values[index]);
  }
  for (Output& output : outputs) {
    ort::Value* value = output.owner.get();
    output.data = static_cast<std::byte*>(ort::get<void*>(ort::kGetTensorMutableData, value));
    output.dims = dims_of(ort::make<ort::TensorInfo>(ort::kGetTensorTypeAndShape, value).get());
  }
  return outputs;
}

}  // namespace penstock
