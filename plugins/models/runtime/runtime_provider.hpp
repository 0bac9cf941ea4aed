#pragma once

#include <map>

#include "plugins/models/provider.hpp"
#include "plugins/models/runtime/providers.hpp"

// ONNX Runtime as the provider of a whole model. The model outlives each.

namespace penstock {

std::unique_ptr<Provider> make_cpu_provider(const FittedModel& model);

/// It is there only in a build with CUDA.
std::unique_ptr<Provider> make_gpu_provider(const FittedModel& model, GpuProvider provider,
                                            bool in_halves, std::shared_ptr<DeviceMemory> memory);

/// What a lane's largest size of job sets up, which comes first, serves its smaller ones too.
template <class T>
class ByLane {
 public:
  template <class Make>
  std::shared_ptr<T> get(const Launch& launch, const Make& make) {
    std::weak_ptr<T>& known = made_[launch.cuda_stream()];
    std::shared_ptr<T> own = known.lock();
    if (!own) known = own = make();
    return own;
  }

 private:
  std::map<CUstream_st*, std::weak_ptr<T>> made_;
};

}  // namespace penstock
