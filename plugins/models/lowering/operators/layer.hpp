#pragma once

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {

/// A convolution, or a product with constant weights, and the nodes after it that can be fused:
/// scales and shifts by channel, an activation and a residual.
class Layer {
 public:
  /// `weights` are [output channel, input channel of its group, y, x]. The node's result has
  /// `dims`, with its channels on `channel_axis`, which is 1 or the last.
  Layer(Lowerer& lowerer, const Node& node, std::vector<float> weights, std::vector<float> biases,
        Dims dims, int channel_axis);

  /// Each lowers it and sets the last fused node's output. `from` is [image, channel, y, x].
  void convolve(const View& from, std::int64_t channels, std::int64_t groups,
                const std::array<kernels::Slide, 2>& slides);
  void convolve_within_channels(const View& from, const std::array<kernels::Slide, 2>& slides);

 private:
  const Node* sole_reader() const;
  /// Whether its result may be moved into a join.
  bool is_joined() const;
  bool fuse_scaling();
  void fuse_activation(bool in_cudnn);
  void fuse_residual();
  /// As [image, channel, y, x].
  std::optional<View> as_pixels(const View& view) const;
  void finish(const View& to);

  Lowerer& lowerer_;
  const OnnxType type_;
  std::vector<float> weights_;
  std::vector<float> biases_;
  const Dims dims_;
  const int channel_axis_;

  std::vector<const Node*> nodes_;  ///< So far. The last one's output is the result.
  kernels::Activations activation_;
  std::optional<View> residual_;
};

}  // namespace penstock::lowering
