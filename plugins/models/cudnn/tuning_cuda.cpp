#include "plugins/models/cudnn/tuning.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <optional>

#include "kernels/gpu.hpp"
#include "pipeline/api/clock.hpp"
#include "plugins/media/pool/cores.hpp"
#include "plugins/models/onnx/dims.hpp"

namespace penstock::cudnn {
namespace {

namespace gpu = kernels::gpu;

/// The best is nearly always among the first four that are compiled, and most often the first. So
/// with few cores, the later ones are left out.
constexpr int kRounds = 4;
constexpr std::int64_t kPatienceNs = 25 * kNsPerSecond;
/// A plan that comes ready takes no time to build, so in each round a layer gets a few of those.
constexpr std::int64_t kQuickNs = 20'000'000;
constexpr int kQuickPlans = 3;
constexpr std::uint32_t kMostThreads = 16;

struct Layer {
  const std::string& signature;
  const kernels::ConvolveArgs& args;
  std::optional<Plans> plans;
};

void build_more(Layer& layer, const Handle& handle) {
  try {
    if (!layer.plans) layer.plans.emplace(handle, layer.args);
  } catch (const ModelError& error) {
    throw ModelError(concat(error.what(), " (", layer.signature, ")"));
  }
  const std::int64_t start_ns = steady_ns();
  for (int built = 0; built < kQuickPlans && steady_ns() - start_ns < kQuickNs; ++built) {
    layer.plans->build_next();
  }
}

/// Each round gives every layer one plan more, as long as there is time.
void build_all(std::vector<Layer>& layers, std::vector<Handle>& handles,
               const std::function<bool()>& is_stopping) {
  const std::int64_t deadline_ns = steady_ns() + kPatienceNs;
  for (int round = 0; round < kRounds; ++round) {
    std::atomic<std::size_t> next{0};
    const auto work = [&, index = gpu::current()](Handle& handle) {
      // Below the decoders of a service that is running.
      setpriority(PRIO_PROCESS, gettid(), 10);
      gpu::enter(index);
      if (!handle) handle = make_handle(nullptr);
      for (std::size_t own = 0; (own = next++) < layers.size();) {
        if (is_stopping()) throw std::runtime_error("the service is stopping");
        if (round == 0 || steady_ns() < deadline_ns) build_more(layers[own], handle);
      }
    };
    std::vector<std::future<void>> threads;
    threads.reserve(handles.size());
    for (Handle& handle : handles) {
      threads.push_back(std::async(std::launch::async, work, std::ref(handle)));
    }
    for (std::future<void>& thread : threads) thread.get();
  }
}

std::size_t fastest_of(const Layer& layer, const Handle& handle, DeviceMemory& memory) {
  std::optional<std::size_t> fastest;
  double least_s = std::numeric_limits<double>::infinity();
  std::string failure = "cuDNN has no plan";
  for (std::size_t plan = 0; plan < layer.plans->count(); ++plan) {
    try {
      const auto workspace = memory.take(layer.plans->workspace_bytes(plan));
      const auto enqueue = [&] { layer.plans->enqueue(handle, layer.args, workspace.get(), plan); };
      enqueue();  // Its code is loaded at the first launch.
      gpu::wait_for(gpu::worker_stream());
      fastest = fastest.value_or(plan);
      const double seconds = gpu::seconds_of(enqueue, gpu::worker_stream());
      if (seconds >= least_s) continue;
      least_s = seconds;
      fastest = plan;
    } catch (const std::runtime_error& error) {
      failure = error.what();
    }
  }
  if (!fastest) throw ModelError(concat(failure, " (", layer.signature, ")"));
  return *fastest;
}

}  // namespace

SavedPlans choose_plans(const std::map<std::string, kernels::ConvolveArgs>& layers,
                        DeviceMemory& memory, const std::function<bool()>& is_stopping) {
  std::vector<Handle> handles(
      std::min<std::size_t>({media::usable_cores(), kMostThreads, layers.size()}));
  std::vector<Layer> candidates;
  candidates.reserve(layers.size());
  for (const auto& [signature, args] : layers) candidates.push_back({signature, args});
  build_all(candidates, handles, is_stopping);

  const Handle handle = make_handle(gpu::worker_stream());
  SavedPlans chosen;
  for (Layer& layer : candidates) {
    chosen[layer.signature] = layer.plans->save(fastest_of(layer, handle, memory));
  }
  return chosen;
}

}  // namespace penstock::cudnn
