#include "tests/bench/detect/profile.hpp"

#include <iomanip>

#include "kernels/gpu.hpp"
#include "plugins/models/cudnn/compiled_model.hpp"
#include "tests/support/plain_memory.hpp"

namespace penstock::bench {

#ifdef PENSTOCK_WITH_CUDNN
Figures profile(const Context& context, const FittedModel& model, std::uint32_t rows,
                const std::string& state_dir) {
  constexpr std::array kKinds{"map", "window", "line", "product", "convolution"};
  constexpr double kLeastShare = 0.015;
  namespace gpu = kernels::gpu;
  if (!context.device->is_gpu()) return {};
  const auto memory = std::make_shared<test::PlainMemory>(context.device);
  const auto lowered = std::make_shared<const LoweredModel>(model, model.file().is_in_halves());
  cudnn::CompiledModel compiled(lowered, memory);
  compiled.prepare(std::array{rows}, state_dir);
  const std::size_t groups = lowered->groups_for(rows);
  const cudnn::CompiledModel::Room room(*lowered, groups, *memory, true, true);
  compiled.run(lowering::Trial(*lowered).input(), room, groups);

  const cudnn::Handle handle = cudnn::make_handle(gpu::worker_stream());
  const auto workspace = memory->take(compiled.workspace_bytes());
  Figures figures;
  Figures steps;
  double all_us = 0;
  for (const lowering::Call& call :
       calls_of(lowered->network(), compiled.placing_in(room, groups))) {
    const double us =
        1e6 * gpu::seconds_of(
                  [&] { compiled.enqueue(call, handle, workspace.get(), gpu::worker_stream()); },
                  gpu::worker_stream());
    const char* kind = kKinds.at(call.index());
    figures[concat("profile.", kind, "_us")] += us;
    steps[concat("profile.", std::setfill('0'), std::setw(3), steps.size(), '_', kind, "_us")] = us;
    all_us += us;
  }
  std::erase_if(steps, [&](const auto& step) { return step.second < kLeastShare * all_us; });
  figures.merge(steps);
  return figures;
}
#else
Figures profile(const Context& /*context*/, const FittedModel& /*model*/, std::uint32_t /*rows*/,
                const std::string& /*state_dir*/) {
  return {};
}
#endif

}  // namespace penstock::bench
