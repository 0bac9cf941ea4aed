#pragma once

#include <vector>

#include "plugins/models/lowering/network.hpp"

namespace penstock::lowering {

/// One dense convolution, as far as its rows go.
struct Dense {
  /// cuDNN's fast kernels need many channels, and a model's first layers have few. So there,
  /// several pixels side by side count as one, with the channels of all. That is the same memory,
  /// and the weights are repeated and shifted to give the same numbers. Elsewhere it changes
  /// nothing.
  void widen_pixels();

  View from;
  View to;
  kernels::Slide x;
  std::vector<float> weights;  ///< By output channel, y, x and input channel.
  std::vector<float> biases;
};

}  // namespace penstock::lowering
