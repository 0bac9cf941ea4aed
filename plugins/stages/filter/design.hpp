#pragma once

#include "plugins/stages/sliding_stage.hpp"

// From the parameters of `filter` and a source's rate to its sections and weights.

namespace penstock {

/// The most by which one filter lowers the rate.
inline constexpr int kMaxDecimate = 256;

/// Throws `SettingError` for what is wrong whatever the rate.
void check_filter(const Setting& params);

/// Sets the rate, the band and the centre of `output`. Throws if the input's rate does not suit.
FilterDesign design_filter(const Setting& params, const Geometry& input, Geometry& output);

}  // namespace penstock
