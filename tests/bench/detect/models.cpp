// Users' own models through the runtime, with each provider.
//
// `--scale`, `--mean` and `--std` must be the model's, or the check of `cudnn` may refuse it. Runs
// that share a `--state-dir` set their models up side by side, and then measure one at a time.

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <iostream>
#include <set>

#include "plugins/models/fitted_model.hpp"
#include "plugins/sources/descriptor.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/scene.hpp"

namespace penstock::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kSources = 32;
constexpr double kSeconds = 1;

/// What the model declares, with 640 for a side that is free.
Setting::Table picture_for(const Context& context, const std::string& path) {
  const Model::Port input = Model(OnnxFile(path).bytes(), 1).inputs().front();
  const bool is_planar = input.dims.at(3) != 3;
  const auto side = [&](int axis) {
    const std::int64_t size = input.dims[is_planar ? axis + 1 : axis];
    return size > 0 ? size : 640;
  };
  return {{"height", side(1)},
          {"width", side(2)},
          {"fit", "letterbox"},
          {"layout", is_planar ? "nchw" : "nhwc"},
          {"dtype", input.number == kernels::Number::f16 ? "f16" : "f32"},
          {"scale", context.scale},
          {"mean", Setting::List(context.mean.begin(), context.mean.end())},
          {"std", Setting::List(context.deviation.begin(), context.deviation.end())}};
}

/// Waits for it. With no state folder, there is no other run to wait for.
std::unique_ptr<Descriptor> take_lock(const Context& context, int kind) {
  if (context.state_dir.empty()) return nullptr;
  fs::create_directories(context.state_dir);
  auto folder = std::make_unique<Descriptor>(
      ::open(context.state_dir.c_str(), O_RDONLY | O_CLOEXEC), "open the state folder");
  flock(folder->get(), kind);
  return folder;
}

Solo open(const Context& context, const Inputs& scene, const std::string& path,
          Setting::Table keys) {
  LoadSpec spec = scene_load(scene);
  keys.emplace_back("model", fs::absolute(path).string());
  spec.stages = {{"preprocess", picture_for(context, path)}, {"infer", keys}};
  spec.options = {.lanes = context.lanes, .max_batch = context.max_batch};
  return {context, std::move(spec), {.state_dir = context.state_dir}};
}

}  // namespace

Figures models(const Context& context) {
  if (context.models.empty()) return {};
  const Inputs scene = make_scene(context, MemoryKind::device, kSources);
  Figures figures;
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(context.models), {})) {
    if (path.extension() != ".onnx") continue;
    const std::string name = path.stem();
    auto lock = take_lock(context, LOCK_SH);
    Solo by_cuda = open(context, scene, path, {{"provider", "cuda"}});
    Solo by_cudnn =
        open(context, scene, path, {{"provider", "cudnn"}, {"precision", context.precision}});
    lock.reset();
    lock = take_lock(context, LOCK_EX);
    auto medians = interleave(context, {{"cuda", [&] { return by_cuda.load.run(kSeconds); }},
                                        {"cudnn", [&] { return by_cudnn.load.run(kSeconds); }}});
    const double cuda = figures[name + ".cuda_items_per_s"] = medians["cuda"]["items_per_s"];
    const double gain = figures[name + ".cudnn_vs_cuda"] = medians["cudnn"]["items_per_s"] / cuda;
    // At once, since each model takes half a minute.
    std::cerr << "models " << name << ": " << gain << " times " << cuda << " items/s\n";
  }
  return figures;
}

}  // namespace penstock::bench
