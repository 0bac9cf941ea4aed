#include "plugins/stages/infer/ort.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <initializer_list>

#include "pipeline/api/log.hpp"

namespace penstock::ort {
namespace {

namespace fs = std::filesystem;

/// That of release 1.16. The table of any later release starts with the same functions.
constexpr std::uint32_t kInterfaceVersion = 16;
constexpr int kGetErrorMessage = 2;

struct EntryPoints {
  void* const* (*get_functions)(std::uint32_t interface_version);
  const char* (*get_version)();
};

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
    throw Error(concat("ONNXRUNTIME_ROOT is ", chosen,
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
    throw Error(concat("ONNX Runtime cannot be loaded (", dlerror(),
                       "); run scripts/fetch-onnxruntime, or set ONNXRUNTIME_ROOT to your own"));
  }
  const EntryPoints* points = reinterpret_cast<const EntryPoints* (*)()>(entry)();
  Library loaded{path, points->get_version(), points->get_functions(kInterfaceVersion)};
  if (loaded.functions) return loaded;
  throw Error(concat(path, " is ONNX Runtime ", loaded.version, ", and 1.", kInterfaceVersion,
                     " or later is needed"));
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

/// Never released: that would have to come after the last session and before the library's own
/// destructors. Its errors reach us with each call, so it need not log them.
const Env* environment() {
  static const Env* const env = [] {
    const auto* made = get<Env*>(kCreateEnv, kLogOnlyFatal, "penstock");
    kDisableTelemetryEvents(made);
    return made;
  }();
  return env;
}

void check(Status* status) {
  if (!status) return;
  const Owned<Status> owned(status);
  using GetMessage = const char* (*)(const Status*);
  // Some messages run over several lines.
  std::string message = reinterpret_cast<GetMessage>(library().functions[kGetErrorMessage])(status);
  for (char& letter : message) letter = letter == '\n' ? ' ' : letter;
  message.erase(message.find_last_not_of(' ') + 1);
  throw Error(message);
}

}  // namespace penstock::ort
