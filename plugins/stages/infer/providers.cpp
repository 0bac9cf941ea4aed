#include "plugins/stages/infer/providers.hpp"

#include <dlfcn.h>

#include <map>
#include <vector>

#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

using Values = std::map<std::string, std::string>;

/// Loads the provider's libraries, but starts the driver only if `values` name a GPU.
template <class Options>
ort::Owned<Options> options_of(const ort::Provider<Options>& provider, const Values& values) {
  std::vector<const char*> keys;
  std::vector<const char*> texts;
  for (const auto& [key, text] : values) {
    keys.push_back(key.c_str());
    texts.push_back(text.c_str());
  }
  auto options = ort::make<Options>(provider.create);
  provider.update(options.get(), keys.data(), texts.data(), keys.size());
  return options;
}

template <class Options>
void append(const ort::Provider<Options>& provider, ort::SessionOptions* session, Values values,
            const GpuTarget& target) {
  values["device_id"] = std::to_string(target.index);
  const auto options = options_of(provider, values);
  provider.update_pointer(options.get(), "user_compute_stream", target.stream);
  provider.append(session, options.get());
}

/// Empty if the provider's libraries load. It is part of reading a configuration, so it leaves the
/// driver alone.
std::string try_loading(GpuProvider provider) {
  try {
    ort::environment();  // The providers log to it.
    if (provider == GpuProvider::cuda) {
      options_of(ort::kCuda, {});
    } else {
      options_of(ort::kTensorRt, {});
    }
  } catch (const ort::Error& error) {
    // Before these words comes a place in the library's source.
    const std::string message = error.what();
    const std::size_t start = message.find("Failed to load library");
    return start == std::string::npos ? message : message.substr(start);
  }
  // Later releases look for cuDNN only once a model runs.
  if (dlopen("libcudnn.so.9", RTLD_LAZY) || dlopen("libcudnn.so.8", RTLD_LAZY)) return "";
  return "libcudnn.so.9 is not on the loader's path";
}

std::string probe(GpuProvider provider, const char* advice) {
  const std::string cause = try_loading(provider);
  if (cause.empty()) return "";
  return concat("this ONNX Runtime cannot use ", name_of(provider), " (", cause, "); ", advice);
}

}  // namespace

const char* name_of(GpuProvider provider) {
  return provider == GpuProvider::cuda ? "CUDA" : "TensorRT";
}

const std::string& why_unusable(GpuProvider provider) {
  static const std::string cuda =
      probe(GpuProvider::cuda,
            "that takes its GPU build and cuDNN: run scripts/fetch-onnxruntime, or set "
            "ONNXRUNTIME_ROOT to your own");
  if (provider == GpuProvider::cuda || !cuda.empty()) return cuda;
  static const std::string tensorrt =
      probe(GpuProvider::tensorrt, "put TensorRT's libraries on the loader's path");
  return tensorrt;
}

GpuProvider best_gpu_provider() {
  return why_unusable(GpuProvider::tensorrt).empty() ? GpuProvider::tensorrt : GpuProvider::cuda;
}

void add_providers(ort::SessionOptions* options, const GpuTarget& target, bool in_halves) {
  if (target.provider == GpuProvider::tensorrt) {
    Values values{{"trt_fp16_enable", in_halves ? "1" : "0"}};
    if (!target.engine_folder.empty()) {
      values["trt_engine_cache_enable"] = "1";
      values["trt_engine_cache_path"] = target.engine_folder;
    }
    append(ort::kTensorRt, options, values, target);
  }
  // A search by trial is slow, takes gigabytes, and may choose differently on each lane. A session
  // sees one size of input, so its arena need not grow ahead.
  append(ort::kCuda, options,
         {{"cudnn_conv_algo_search", "HEURISTIC"}, {"arena_extend_strategy", "kSameAsRequested"}},
         target);
}

}  // namespace penstock
