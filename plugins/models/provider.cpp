// Which provider runs a model.

#include "plugins/models/provider.hpp"

#include "plugins/models/cudnn/cudnn_provider.hpp"
#include "plugins/models/cudnn/library.hpp"
#include "plugins/models/lowering/lowered_model.hpp"
#include "plugins/models/runtime/ort.hpp"
#include "plugins/models/runtime/runtime_provider.hpp"

namespace penstock {
namespace {

#ifdef PENSTOCK_WITH_CUDNN
/// Tries f16 first if that is wished for, and then the model's own precision. Returns why neither
/// will do, or nothing.
std::optional<std::string> try_cudnn(std::unique_ptr<Provider>& provider,
                                     const std::shared_ptr<const FittedModel>& model,
                                     const ProviderWishes& wishes, OpenContext& context,
                                     LogLevel& level) {
  for (bool in_halves = wishes.in_halves || model->file().is_in_halves();; in_halves = false) {
    try {
      provider.reset();
      cudnn::open(provider, model, in_halves, wishes.name == "cudnn", context);
      return std::nullopt;
    } catch (const cudnn::NothingToGain& error) {
      level = LogLevel::info;
      return error.what();
    } catch (const std::runtime_error& error) {
      if (context.is_stopping()) throw;
      if (!in_halves || !dynamic_cast<const ModelError*>(&error)) return error.what();
      log(LogLevel::warn, model->path(), " does not run in f16, so f32 is tried: ", error.what());
    }
  }
}
#endif

}  // namespace

std::string why_unusable(const std::string& provider) {
  if (provider == "cuda") return why_unusable(GpuProvider::cuda);
  if (provider == "tensorrt") return why_unusable(GpuProvider::tensorrt);
  if (provider != "cudnn") return "";
#ifdef PENSTOCK_WITH_CUDNN
  return cudnn::why_unusable();
#else
  return "this build has no cuDNN; with nvcc, run scripts/build again";
#endif
}

std::string why_not_on_gpu(const FittedModel& model, const ProviderWishes& wishes) {
  if (wishes.name != "auto") return why_unusable(wishes.name);
  std::string without_cuda = why_unusable("cuda");
  if (without_cuda.empty() || !why_unusable("cudnn").empty()) return without_cuda;
  try {
    const LoweredModel lowered(model, false);
    return lowered.has_rest() ? concat(lowered.summary(), ", but ", without_cuda) : "";
  } catch (const ModelError& error) {
    return concat(error.what(), ", and ", without_cuda);
  }
}

std::vector<Finding> diagnose_providers() {
  try {
    const ort::Library& library = ort::library();
    std::vector<Finding> findings{
        {"ONNX Runtime", true, concat(library.version, ", ", library.path)}};
    for (const auto& [name, title] :
         {std::pair("cudnn", "cuDNN"), {"cuda", "CUDA"}, {"tensorrt", "TensorRT"}}) {
      const std::string why = why_unusable(name);
      findings.push_back({concat(title, " provider"), why.empty(), why});
      if (!why.empty() && name == std::string_view("cuda")) break;
    }
    return findings;
  } catch (const ModelError& error) {
    return {{"ONNX Runtime", false, error.what()}};
  }
}

void open_provider(std::unique_ptr<Provider>& provider,
                   const std::shared_ptr<const FittedModel>& model,
                   [[maybe_unused]] const ProviderWishes& wishes, OpenContext& context) {
  if (!context.is_gpu) {
    provider = make_cpu_provider(*model);
    return;
  }
#ifdef PENSTOCK_WITH_CUDA
  if (wishes.name == "auto" || wishes.name == "cudnn") {
    std::string why = why_unusable("cudnn");
    LogLevel level = LogLevel::warn;
#ifdef PENSTOCK_WITH_CUDNN
    if (why.empty()) {
      const auto failure = try_cudnn(provider, model, wishes, context, level);
      if (!failure) return;
      why = *failure;
    }
#endif
    const std::string without_cuda = wishes.name == "auto" ? why_unusable("cuda") : "";
    if (wishes.name == "cudnn" || !without_cuda.empty()) {
      const std::string cause = concat(model->path(), " does not run with cuDNN: ", why,
                                       without_cuda.empty() ? "" : "; and ", without_cuda);
      if (wishes.name == "auto") throw NeedsCpu(cause);
      throw std::runtime_error(cause);
    }
    log(level, model->path(), " runs with CUDA, and not with cuDNN: ", why);
  }
  provider = make_gpu_provider(
      *model, wishes.name == "tensorrt" ? GpuProvider::tensorrt : GpuProvider::cuda,
      wishes.in_halves || model->file().is_in_halves(), context.memory);
#endif
}

}  // namespace penstock
