#pragma once

#include <functional>
#include <span>
#include <stdexcept>

#include "plugins/models/lowering/network.hpp"

namespace penstock::lowering {

/// An operator, or this use of it, is left to ONNX Runtime. The message says why.
class NotLowered : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Arithmetic on numbers one by one, which has yet to be given a place for its result. So what
/// follows can join it, and a join or an output can take it where it is wanted.
struct Chain {
  std::vector<View> operands;  ///< All of one size.
  std::vector<kernels::Term> terms;
  Order order;  ///< That suits the result.
};

/// Adds buffers and steps to a network.
class Builder {
 public:
  /// Calls its argument on each view that is kept outside the network.
  using ViewsElsewhere = std::function<void(const std::function<void(View&)>&)>;

  explicit Builder(ViewsElsewhere elsewhere) : elsewhere_(std::move(elsewhere)) {}

  Buffer& buffer_of(const View& view) { return network.buffers[view.buffer]; }

  View add(const Dims& dims, const Order& order, bool is_half,
           Buffer::Role role = Buffer::Role::scratch);
  /// With channels last, and room for a whole `multiple` of them, which its writer must fill.
  View add_pixels(const Dims& dims, bool is_half, std::int64_t multiple = kChannelMultiple);
  /// `numbers` are in row-major order.
  View add_constant(std::span<const float> numbers, const Dims& dims, const Order& order,
                    bool is_half);
  View add_constant(std::span<const float> numbers, bool is_half = false);

  /// Throws `NotLowered`.
  void emit(Step step);
  void write(const Chain& chain, const View& to, bool pads = false);
  View as_pixels(const Chain& chain, bool is_half);

  /// The same with its padding, if a convolution can take it as it lies.
  std::optional<View> convolvable(const View& view, bool is_half);

  /// Has whatever writes the buffers of `parts` write straight to `targets` instead, where that
  /// can be done. Each such part then is its target.
  void move_into(std::span<View> parts, std::span<const View> targets);

  Network network;

 private:
  struct Move;

  std::optional<Move> move_for(const View& part, const View& target);
  void for_each_view(const std::function<void(View&)>& visit);

  ViewsElsewhere elsewhere_;
};

}  // namespace penstock::lowering
