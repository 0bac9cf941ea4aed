#include "plugins/models/runtime/ort.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>

#include "pipeline/api/log.hpp"

namespace penstock::ort {
namespace {

namespace fs = std::filesystem;

/// Packages differ in how much of the version follows the name.
std::string first_in(std::initializer_list<fs::path> folders) {
  for (const fs::path& folder : folders) {
    std::error_code no_such_folder;
    for (const fs::path& file : fs::directory_iterator(folder, no_such_folder)) {
      if (file.filename().string().starts_with("libonnxruntime.so")) return file.lexically_normal();
    }
  }
  return "";
}

std::string locate() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment after start-up.
  if (const char* chosen = std::getenv("ONNXRUNTIME_ROOT"); chosen && *chosen) {
    const fs::path root = chosen;
    std::string path = first_in({root / "lib", root / "lib64", root / "capi", root});
    if (!path.empty()) return path;
    throw ModelError(
        concat("ONNXRUNTIME_ROOT is ", chosen,
               ", but there is no libonnxruntime.so in it or in its lib, lib64 or capi"));
  }
  std::error_code no_proc;
  const fs::path beside = fs::read_symlink("/proc/self/exe", no_proc).parent_path();
  // In a build, then installed or bundled, then wherever the system's loader looks.
  const std::string path = first_in({beside / "onnxruntime", beside / "../lib/penstock"});
  return path.empty() ? "libonnxruntime.so.1" : path;
}

Library load() {
  const std::string path = locate();
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle ? dlsym(handle, "OrtGetApiBase") : nullptr;
  if (!entry) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this message for each thread.
    throw ModelError(
        concat("ONNX Runtime cannot be loaded (", dlerror(),
               "); run scripts/fetch-onnxruntime, or set ONNXRUNTIME_ROOT to your own"));
  }
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  Library loaded{path, base->GetVersionString()};
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api) {
    throw ModelError(concat(path, " is ONNX Runtime ", loaded.version, ", and 1.", ORT_API_VERSION,
                            " or later is needed"));
  }
  Ort::InitApi(api);
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

/// Never released: that would have to come after the last session and before the library's own
/// destructors. Its errors reach us with each call, so it need not log them.
const Ort::Env& environment() {
  library();
  static const Ort::Env& env =
      (new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "penstock"))->DisableTelemetryEvents();
  return env;
}

ModelError error_of(const Ort::Exception& error) {
  std::string message = error.what();
  std::ranges::replace(message, '\n', ' ');
  message.erase(message.find_last_not_of(' ') + 1);
  return ModelError(message);
}

}  // namespace penstock::ort
