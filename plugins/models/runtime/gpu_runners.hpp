#pragma once

#include <memory>
#include <vector>

#include "pipeline/api/stage.hpp"
#include "plugins/models/lowering/lowered_model.hpp"
#include "plugins/models/runtime/providers.hpp"
#include "plugins/models/runtime/runner.hpp"
#include "plugins/models/runtime/turns.hpp"

namespace penstock {

/// One stage's runners of ONNX Runtime on a GPU, one for each lane. It is there only in a build
/// with CUDA.
class GpuRunners {
 public:
  /// Where a lane has the cuts of a lowered model, each with room for so many groups.
  struct Cuts {
    const LoweredModel* model = nullptr;
    std::vector<std::byte*> data;
    std::size_t groups = 0;
  };

  /// About what a lane's runner takes for each row, and beside that.
  static std::size_t row_bytes_for(const FittedModel& model);
  static std::size_t lane_bytes_for(const FittedModel& model);

  /// The model outlives it and its runners. TensorRT may work `in_halves`.
  GpuRunners(const FittedModel& model, GpuProvider provider, bool in_halves,
             std::shared_ptr<DeviceMemory> memory);
  GpuRunners(const GpuRunners&) = delete;
  GpuRunners& operator=(const GpuRunners&) = delete;
  ~GpuRunners();

  /// In `set_up`, so never during a capture. It loads the model and runs it, so that no job waits
  /// for that. With `cuts`, it runs only what follows those. It outlives the runner.
  std::unique_ptr<Runner> open(const Launch& launch, const Cuts* cuts = nullptr);

 private:
  class GpuRunner;

  const FittedModel& model_;
  GpuTarget target_;
  std::shared_ptr<DeviceMemory> memory_;
  bool is_first_ = true;
  /// Three runs at once fill a GPU. A fourth lane does better to wait with its frames uploaded.
  Turns turns_{3};
};

}  // namespace penstock
