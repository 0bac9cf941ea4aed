#include "plugins/models/runtime/gpu_runners.hpp"
#include "plugins/models/runtime/runtime_provider.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

class RuntimeOnGpu final : public Provider {
 public:
  RuntimeOnGpu(const FittedModel& model, GpuProvider provider, bool in_halves,
               std::shared_ptr<DeviceMemory> memory)
      : model_(model), runners_(model, provider, in_halves, std::move(memory)) {}

  void add_needs(Needs& needs) const override {
    needs.capturable = false;
    needs.own_bytes = GpuRunners::row_bytes_for(model_);
    needs.own_lane_bytes = GpuRunners::lane_bytes_for(model_);
  }

  std::shared_ptr<void> set_up(const Launch& launch) override {
    return lanes_.get(launch, [&] { return runners_.open(launch); });
  }

  void enqueue(const Launch& launch) const override {
    static_cast<Runner*>(launch.resource)->run(table_of<kernels::InferEntry>(launch));
  }

 private:
  const FittedModel& model_;
  GpuRunners runners_;
  ByLane<Runner> lanes_;
};

}  // namespace

std::unique_ptr<Provider> make_gpu_provider(const FittedModel& model, GpuProvider provider,
                                            bool in_halves, std::shared_ptr<DeviceMemory> memory) {
  return std::make_unique<RuntimeOnGpu>(model, provider, in_halves, std::move(memory));
}

}  // namespace penstock
