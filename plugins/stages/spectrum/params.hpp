#pragma once

#include <vector>

#include "kernels/signal/spectrum.hpp"
#include "pipeline/api/param.hpp"
#include "pipeline/api/stage.hpp"

// From the parameters of `spectrum` to what its kernels take.

namespace penstock {

std::vector<Param> spectrum_params();

/// Throws `SettingError` if the parameters contradict each other or would take absurd memory.
kernels::SpectrumShape spectrum_shape(const Setting& params, const Shape& input);

/// Uploads the source's window and bands. Throws if its rate does not suit them.
kernels::SpectrumSource spectrum_source(BindContext& context, const kernels::SpectrumShape& shape,
                                        const kernels::SampleLayout& layout,
                                        std::span<const kernels::Band> bands);

}  // namespace penstock
