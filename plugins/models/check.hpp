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

/// How they differ by more than halves and TF32 would explain. Empty if they do not.
std::string difference(std::span<const float> got, std::span<const float> expected);

}  // namespace penstock
