#pragma once

#include <filesystem>
#include <map>

#include "pipeline/api/stage.hpp"
#include "plugins/stages/infer/providers.hpp"
#include "plugins/stages/infer/runner.hpp"
#include "plugins/stages/infer/turns.hpp"

namespace penstock {

/// One stage's runners on a GPU, one for each lane. It is there only in a build with CUDA.
class GpuRunners {
 public:
  GpuRunners() = default;
  GpuRunners(const GpuRunners&) = delete;
  GpuRunners& operator=(const GpuRunners&) = delete;
  ~GpuRunners();

  /// In `set_up`, so never during a capture. It loads the model and runs it, so that no job waits
  /// for that. A lane's largest size of job comes first, and the others share its runner.
  std::shared_ptr<Runner> open(const FittedModel& model, GpuProvider provider,
                               const Launch& launch);

 private:
  struct Made {
    std::weak_ptr<Runner> runner;
    std::size_t max_rows = 0;
  };

  /// Three runs at once fill a GPU. A fourth lane does better to wait with its frames uploaded.
  Turns turns_{3};
  std::map<CUstream_st*, Made> by_stream_;
  /// Temporary. TensorRT builds for minutes, so the lanes after the first read what it built.
  std::filesystem::path engine_folder_;
};

}  // namespace penstock
