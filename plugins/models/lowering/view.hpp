#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "plugins/models/onnx/dims.hpp"

namespace penstock::lowering {

/// Axes, from the one with the longest step to the one with the shortest.
using Order = std::vector<int>;

/// A tensor as a part of a buffer. Splitting, slicing, turning and repeating one moves no number.
struct View {
  int rank() const { return static_cast<int>(dims.size()); }
  Order order() const;

  View sliced(int axis, std::int64_t start, std::int64_t size, std::int64_t stride = 1) const;
  View transposed(const Dims& axes) const;
  /// By NumPy's rules.
  View broadcast(const Dims& to) const;
  /// Nothing if no steps can give that.
  std::optional<View> reshaped(const Dims& to) const;
  View without(int axis) const;
  /// Steps of axes that have one place do not count.
  bool is_same(const View& other) const;

  int buffer = 0;
  std::int64_t offset = 0;  ///< This and the steps count elements.
  Dims dims;
  Dims steps;
};

Order row_major(int rank);
/// For [image, channel, y, x].
inline const Order kChannelsLast{0, 2, 3, 1};

/// With no gaps, except that the innermost axis has room for `width`, if that is more.
View dense_view(int buffer, const Dims& dims, const Order& order, std::int64_t width = 0);

/// The result's sizes when both are broadcast.
Dims broadcast_dims(const Dims& a, const Dims& b);

}  // namespace penstock::lowering
