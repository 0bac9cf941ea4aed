#pragma once

#include <string>
#include <vector>

#include "kernels/signal/spectrum.hpp"
#include "pipeline/api/param.hpp"

// From the `bands` of `spectrum` to ranges of bins.

namespace penstock {

struct NamedBands {
  std::vector<std::string> names;
  std::vector<kernels::Band> bins;
};

Param bands_param();

/// The least `fft_size` that gives the usual octaves or thirds of sound at 48 kHz; 0 for other
/// bands.
int fft_size_for(const Setting& bands);

/// Throws if the source's rate or its `shaft_hz` does not suit them.
NamedBands bands_of(const Setting& params, const kernels::SpectrumShape& shape, double rate_hz,
                    bool complex);

}  // namespace penstock
