#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/twin.hpp"

namespace penstock::kernels {

/// What turns a model's numbers into scores. `automatic` is `softmax`, unless they are
/// probabilities already or there is only one.
enum class Activation : std::uint8_t { none, sigmoid, softmax, automatic };

PENSTOCK_TWIN float logistic(float value) {
  return 1 / (1 + std::exp(-value));
}

/// A model's numbers for each class of one thing. No activation changes their order.
struct Scores {
  PENSTOCK_TWIN float operator[](int index) const { return values[index * step]; }

  PENSTOCK_TWIN bool are_probabilities() const {
    constexpr float kHalfFloatSlack = 0.01F;
    float sum = 0;
    for (int i = 0; i < count; ++i) {
      if ((*this)[i] < 0) return false;
      if (!std::isnan((*this)[i])) sum += (*this)[i];
    }
    return std::abs(sum - 1) < kHalfFloatSlack;
  }

  const float* values = nullptr;
  int step = 1;
  int count = 0;
};

/// An activation, ready for the numbers of one `Scores`. A NaN among them counts for nothing.
class Scorer {
 public:
  PENSTOCK_TWIN Scorer(const Scores& scores, Activation activation) : activation_(activation) {
    if (activation == Activation::automatic) {
      const bool is_done = scores.count == 1 || scores.are_probabilities();
      activation_ = is_done ? Activation::none : Activation::softmax;
    }
    if (activation_ != Activation::softmax) return;
    for (int i = 0; i < scores.count; ++i) {
      if (scores[i] > largest_) largest_ = scores[i];
    }
    for (int i = 0; i < scores.count; ++i) {
      if (!std::isnan(scores[i])) sum_ += std::exp(scores[i] - largest_);
    }
  }

  PENSTOCK_TWIN float operator()(float value) const {
    if (activation_ == Activation::softmax) return std::exp(value - largest_) / sum_;
    return activation_ == Activation::sigmoid ? logistic(value) : value;
  }

 private:
  Activation activation_;
  float largest_ = -INFINITY;
  float sum_ = 0;
};

}  // namespace penstock::kernels
