#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "plugins/models/fitted_model.hpp"

// Whether a provider gives what ONNX Runtime gives on the CPU.

namespace penstock {

/// So many rows of a model's input, each unlike the others: pictures with shapes, shades and noise,
/// at the levels that their stage gives, or tones in noise.
std::vector<std::byte> trial_input(const FittedModel& model, std::size_t rows);

using Floats = std::vector<float>;

/// Each output of a run on the CPU.
std::vector<Floats> outputs_of(const Model& model, std::byte* input, const Dims& dims);

/// The same input, 0.8% weaker. TF32 cuts each layer's input short, which adds up to about that.
std::vector<std::byte> dimmed(const FittedModel& model, std::vector<std::byte> input);

/// How they differ by more than halves and TF32 would explain. Empty if they do not. Given what the
/// model makes of the `dimmed` input, an output that is sensitive to that is allowed more.
std::string difference(std::span<const float> got, std::span<const float> expected,
                       std::span<const float> of_dimmed = {});

}  // namespace penstock
