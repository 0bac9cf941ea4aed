// Frames that are on the GPU already, to a model's input.
//
// `vs_npp` is the rate over NPP's, on the best of 2, 4 and 8 streams. `memory_share` is of what a
// copy on the device moves, which was 2,995 GB/s on an H100. Each block of the kernel begins with a
// chain of dependent loads, so the plan lies in shared memory and a thread makes up to 8 rows.
// There that was worth 7% in f32, 22% in f16 and 32% in grey by area.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cmath>

#include "pipeline/api/clock.hpp"
#include "pipeline/device/doorbell.hpp"
#include "pipeline/device/handles_cuda.hpp"
#include "tests/bench/benchmarks.hpp"
#include "tests/bench/harness/scene.hpp"
#include "tests/bench/peers/npp_chain.hpp"
#include "tests/bench/small_jobs/kernels.hpp"

namespace penstock::bench {
namespace {

constexpr int kSide = 640;
constexpr int kTop = (kSide - 360) / 2;
constexpr std::size_t kPlane = std::size_t{kSide} * kSide;
constexpr double kSeconds = 0.3;
/// The tensor, and the rows that shrinking by three needs: a third of the luma, all of the chroma.
constexpr double kLeastBytes = 3.0 * kPlane * sizeof(float) + kSceneWidth * (360.0 + 540);

/// Of the block, by BT.709, from 0 to 1.
bool is_block_colour(const std::array<float, 3>& rgb, double tolerance_levels) {
  const double y = (kBlockY - 16) / 219.0;
  const double u = (kBlockU - 128) / 224.0;
  const double v = (kBlockV - 128) / 224.0;
  const std::array expected{y + 1.5748 * v, y - 0.1873 * u - 0.4681 * v, y + 1.8556 * u};
  return std::ranges::equal(rgb, expected, [&](double got, double wanted) {
    return std::abs(got - wanted) * 255 <= tolerance_levels;
  });
}

std::size_t block_pixel(std::size_t input) {
  const Point centre = block_centre(input);
  return std::size_t{kSide} * (kTop + centre.y / 3) + centre.x / 3;
}

/// Brings back one pixel of the block from each tensor, so that the output is checked.
class Probe final : public DeviceStage {
 public:
  Shape output() const override { return {}; }
  Needs needs() const override {
    return {.entry_bytes = sizeof(ProbeEntry), .result_bytes = 3 * sizeof(float)};
  }
  void prepare(Work& work) const noexcept override {
    *static_cast<ProbeEntry*>(work.entry) = {
        reinterpret_cast<const float*>(work.inputs[0]) + block_pixel(work.item->seq), kPlane,
        reinterpret_cast<float*>(work.result)};
  }
  void enqueue(const Launch& launch) const override {
    launch_probe(static_cast<const ProbeEntry*>(launch.entries), launch.count, launch.max_items,
                 launch.cuda_stream());
  }
  void report(const Result& result, Emitter& emit) const override {
    emit.record().add(
        "is_right",
        is_block_colour(*reinterpret_cast<const std::array<float, 3>*>(result.data), 1));
  }
};

Trial npp_trial(const std::string& library, const Inputs& scene) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  const auto run =
      reinterpret_cast<decltype(&npp_chain)>(handle ? dlsym(handle, "npp_chain") : nullptr);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread loads libraries.
  if (!run) throw std::runtime_error(dlerror());
  return [run, &scene]() -> Figures {
    std::vector<const std::byte*> frames;
    for (std::size_t index = 0; index < scene.count(); ++index) frames.push_back(scene.at(index));
    std::array<float, 3> rgb{};
    double best = 0;
    for (const int streams : {2, 4, 8}) {
      const double rate = run(frames.data(), static_cast<int>(frames.size()), streams, kSeconds / 3,
                              block_pixel(0), rgb.data());
      best = std::max(best, rate);
      if (rate == 0 || !is_block_colour(rgb, 4))
        throw std::runtime_error("the NPP chain's output is wrong");
    }
    return {{"items_per_s", best}};
  };
}

/// Bytes read and written each second by a copy on the device.
Trial memory_trial(const Context& context) {
  constexpr std::size_t kBytes = std::size_t{1} << 30;
  const auto block = std::make_shared<Block>(allocate(context, MemoryKind::device, 2 * kBytes));
  return [block, &context]() -> Figures {
    Doorbell unused;
    const auto stream = context.device->make_stream(Priority::normal, unused);
    constexpr int kTimes = 32;
    const std::int64_t start_ns = steady_ns();
    for (int k = 0; k < kTimes; ++k) {
      check_cuda(cudaMemcpyAsync(block->data() + kBytes, block->data(), kBytes,
                                 cudaMemcpyDeviceToDevice, stream->native()),
                 "copying");
    }
    stream->synchronize();
    return {{"bytes_per_s", 2.0 * kTimes * kBytes / to_seconds(steady_ns() - start_ns)}};
  };
}

}  // namespace

Figures preprocess(const Context& context) {
  Context own = context;
  own.registry.add(StageType{
      .name = "probe",
      .takes = {Kind::picture},
      .make = [](const Setting&, std::span<const Shape>) { return std::make_unique<Probe>(); }});
  const Inputs scene = make_scene(context, MemoryKind::device, 32);
  LoadSpec spec = scene_load(scene);
  spec.stages = {{"preprocess",
                  {{"width", kSide},
                   {"height", kSide},
                   {"fit", "letterbox"},
                   {"interpolation", "linear"},
                   {"dtype", "f32"},
                   {"scale", 1.0 / 255}}},
                 {"probe"}};
  spec.is_right = [](const Record& record, std::size_t) {
    return record.data["is_right"].boolean();
  };
  Solo solo(own, spec);

  std::map<std::string, Trial> trials{{"penstock", [&] { return solo.load.run(kSeconds); }},
                                      {"memory", memory_trial(context)}};
  if (!context.npp_peer.empty()) trials["npp"] = npp_trial(context.npp_peer, scene);
  auto medians = interleave(context, trials);
  const double rate = medians["penstock"]["items_per_s"];
  Figures figures{{"items_per_s", rate},
                  {"batch", medians["penstock"]["batch"]},
                  {"memory_gb_per_s", medians["memory"]["bytes_per_s"] / 1e9},
                  {"memory_share", rate * kLeastBytes / medians["memory"]["bytes_per_s"]}};
  if (medians.contains("npp")) {
    figures["npp_items_per_s"] = medians["npp"]["items_per_s"];
    figures["vs_npp"] = rate / medians["npp"]["items_per_s"];
  }
  return figures;
}

}  // namespace penstock::bench
