#pragma once

#include "plugins/models/fitted_model.hpp"
#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

/// Times each kernel of the lowered model alone, on a job of so many rows. It gives
/// `profile.KIND_us` for each kind, and `profile.STEP_KIND_us` for each of the slowest. None
/// without cuDNN.
Figures profile(const Context& context, const FittedModel& model, std::uint32_t rows,
                const std::string& state_dir);

}  // namespace penstock::bench
