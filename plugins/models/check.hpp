#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plugins/models/fitted_model.hpp"

// Whether a provider gives what ONNX Runtime gives on the CPU.

namespace penstock {

/// So many rows of a model's input, each unlike the others: pictures with shapes, shades and noise,
/// at the levels that their stage gives, or tones in noise. Each attempt has its own.
std::vector<std::byte> trial_input(const FittedModel& model, std::size_t rows, unsigned attempt);

using Floats = std::vector<float>;

/// Each output of a run on the CPU.
std::vector<Floats> outputs_of(const Model& model, std::byte* input, const Dims& dims);

struct Difference {
  /// For a whole model: keeps the graver of this and one output's.
  void add(const std::string& output, const Difference& own);

  std::string text;        ///< Empty if there is none.
  bool is_in_few = false;  ///< All but a few of the numbers agree.
};

/// How they differ by more than halves and TF32 would explain.
Difference difference(std::span<const float> got, std::span<const float> expected);

/// A right model may be undecided on one input, where the last digit sends one of a DETR's boxes
/// across the picture. A wrong one differs on every input. So while only a few numbers differ, the
/// next attempt's input is tried, up to a limit. Returns the difference that lasts, or nothing.
std::string lasting_difference(const std::function<Difference(unsigned attempt)>& compare);

}  // namespace penstock
