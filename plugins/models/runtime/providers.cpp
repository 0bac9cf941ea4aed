#include "plugins/models/runtime/providers.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "plugins/models/runtime/ort.hpp"

namespace penstock {
namespace {

using Values = std::map<std::string, std::string>;

/// The two providers' functions differ only in their names.
template <class Options>
struct Functions {
  OrtStatus* (*create)(Options**);
  void (*release)(Options*);
  OrtStatus* (*update)(Options*, const char* const*, const char* const*, std::size_t);
  OrtStatus* (*update_pointer)(Options*, const char*, void*);
  OrtStatus* (*append)(OrtSessionOptions*, const Options*);

  /// Loads the provider's libraries, but starts the driver only if `values` name a GPU.
  std::shared_ptr<Options> options_of(const Values& values) const {
    std::vector<const char*> keys;
    std::vector<const char*> texts;
    for (const auto& [key, text] : values) {
      keys.push_back(key.c_str());
      texts.push_back(text.c_str());
    }
    Options* made = nullptr;
    Ort::ThrowOnError(create(&made));
    std::shared_ptr<Options> options(made, release);
    Ort::ThrowOnError(update(made, keys.data(), texts.data(), keys.size()));
    return options;
  }

  void add_to(OrtSessionOptions* session, Values values, const GpuTarget& target) const {
    values["device_id"] = std::to_string(target.index);
    const std::shared_ptr<Options> options = options_of(values);
    Ort::ThrowOnError(update_pointer(options.get(), "user_compute_stream", target.stream));
    Ort::ThrowOnError(append(session, options.get()));
  }
};

Functions<OrtCUDAProviderOptionsV2> cuda() {
  const OrtApi& api = Ort::GetApi();
  return {api.CreateCUDAProviderOptions, api.ReleaseCUDAProviderOptions,
          api.UpdateCUDAProviderOptions, api.UpdateCUDAProviderOptionsWithValue,
          api.SessionOptionsAppendExecutionProvider_CUDA_V2};
}

Functions<OrtTensorRTProviderOptionsV2> tensorrt() {
  const OrtApi& api = Ort::GetApi();
  return {api.CreateTensorRTProviderOptions, api.ReleaseTensorRTProviderOptions,
          api.UpdateTensorRTProviderOptions, api.UpdateTensorRTProviderOptionsWithValue,
          api.SessionOptionsAppendExecutionProvider_TensorRT_V2};
}

/// Empty if the provider's libraries load. It is part of reading a configuration, so it leaves the
/// driver alone.
std::string try_loading(GpuProvider provider) {
  // First, since a provider does not look where this program does. And later releases look for it
  // only once a model runs.
  const bool has_cudnn = dlopen("libcudnn.so.9", RTLD_LAZY) || dlopen("libcudnn.so.8", RTLD_LAZY);
  try {
    ort::call([&] {
      if (provider == GpuProvider::cuda) cuda().options_of({});
      if (provider == GpuProvider::tensorrt) tensorrt().options_of({});
    });
  } catch (const ModelError& error) {
    // Before these words comes a place in the library's source.
    const std::string message = error.what();
    const std::size_t start = message.find("Failed to load library");
    return start == std::string::npos ? message : message.substr(start);
  }
  return has_cudnn ? "" : "libcudnn.so.9 is not on the loader's path";
}

std::string cuda_advice() {
  if (!dlopen("libcuda.so.1", RTLD_LAZY)) {
    return "that takes an NVIDIA GPU and its driver, and this machine or container has none";
  }
  const std::vector<std::string> built = ort::call(Ort::GetAvailableProviders);
  if (std::ranges::count(built, "CUDAExecutionProvider") > 0) {
    return "install that library, or add its folder to LD_LIBRARY_PATH";
  }
  return "it is the build for the CPU: run scripts/fetch-onnxruntime with "
         "PENSTOCK_ONNXRUNTIME=cuda13 "
         "or cuda12, or set ONNXRUNTIME_ROOT to a build for GPUs";
}

std::string probe(GpuProvider provider) {
  const std::string cause = try_loading(provider);
  if (cause.empty()) return "";
  return concat("this ONNX Runtime cannot use ", name_of(provider), " (", cause, "); ",
                provider == GpuProvider::cuda ? cuda_advice()
                                              : "put TensorRT's libraries on the loader's path");
}

}  // namespace

const char* name_of(GpuProvider provider) {
  return provider == GpuProvider::cuda ? "CUDA" : "TensorRT";
}

const std::string& why_unusable(GpuProvider provider) {
  static const std::string for_cuda = probe(GpuProvider::cuda);
  if (provider == GpuProvider::cuda || !for_cuda.empty()) return for_cuda;
  static const std::string for_tensorrt = probe(GpuProvider::tensorrt);
  return for_tensorrt;
}

void add_providers(OrtSessionOptions* options, const GpuTarget& target) {
  if (target.provider == GpuProvider::tensorrt) {
    Values values;
    values["trt_fp16_enable"] = target.in_halves ? "1" : "0";
    if (!target.engine_folder.empty()) {
      values["trt_engine_cache_enable"] = "1";
      values["trt_engine_cache_path"] = target.engine_folder;
    }
    tensorrt().add_to(options, values, target);
  }
  // A search by trial is slow, takes gigabytes, and may choose differently on each lane. A session
  // sees one size of input, so its arena need not grow ahead.
  Values values{{"cudnn_conv_algo_search", "HEURISTIC"},
                {"arena_extend_strategy", "kSameAsRequested"}};
  if (target.prefers_nhwc) values["prefer_nhwc"] = "1";
  cuda().add_to(options, values, target);
}

}  // namespace penstock
