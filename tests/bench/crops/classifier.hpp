#pragma once

#include <array>
#include <string>

#include "pipeline/api/data.hpp"

namespace penstock::bench {

inline constexpr int kClassifierSide = 128;

/// Red, green and blue, from 0 to 1.
using Rgb = std::array<double, 3>;

/// An ONNX file with the layers and sizes of ResNet-18, a free batch and seeded weights. It takes
/// RGB from 0 to 1. So that its answers are known, one small branch more decides the best class
/// from the picture's mean colour: the label goes by red less green, and the score follows blue.
std::string make_classifier(bool in_halves);

/// Whether `classify`, with no activation, may give this `label` and `score` for that mean colour.
bool is_answer_for(Value answer, const Rgb& mean);

}  // namespace penstock::bench
