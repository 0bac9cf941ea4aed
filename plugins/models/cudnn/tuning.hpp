#pragma once

#include <map>
#include <string>

#include "pipeline/api/stage.hpp"
#include "plugins/models/cudnn/library.hpp"
#include "plugins/models/cudnn/plan_file.hpp"

namespace penstock::cudnn {

/// For each convolution, by its signature, the fastest of the first few plans that cuDNN suggests.
/// They are compiled on all cores, and then timed on the calling thread's GPU, which writes to the
/// convolutions' outputs. Throws `ModelError` if one has no plan.
SavedPlans choose_plans(const std::map<std::string, kernels::ConvolveArgs>& layers,
                        DeviceMemory& memory, const std::function<bool()>& is_stopping);

}  // namespace penstock::cudnn
