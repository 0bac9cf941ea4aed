// From steps and their views to the arguments of kernels.

#include <algorithm>

#include "plugins/models/lowering/axes.hpp"

namespace penstock::lowering {
namespace {

using kernels::Array;

class Caller {
 public:
  Caller(const Network& network, const Placing& placing, const Step& step)
      : network_(network), placing_(placing), step_(step) {}

  Call operator()(const Map& map) const {
    const MapAxes axes = arrange(step_, map);
    kernels::MapArgs args{.groups = placing_.groups,
                          .extent = extent_of(axes.all),
                          .run_axis = axes.run,
                          .run_axis_length = static_cast<int>(axes.all[axes.run].size),
                          .pads = map.pads,
                          .to = array(step_.to, axes.all, 0),
                          .term_count = static_cast<int>(map.terms.size()),
                          .pick_axis = axes.pick};
    args.extent.sizes[axes.run] = kernels::divide_up(args.run_axis_length, kernels::kRun);
    std::ranges::copy(map.terms, args.terms.begin());
    const std::size_t operands = step_.from.size() - map.picked;
    for (std::size_t k = 0; k < operands; ++k) {
      args.from.at(k) = array(step_.from[k], axes.all, k + 1);
    }
    for (int k = 0; k < map.picked; ++k) {
      args.picks.at(k) = reinterpret_cast<const float*>(array(step_.from[operands + k]).data);
    }
    return args;
  }

  Call operator()(kernels::WindowArgs args) const {
    args.groups = placing_.groups;
    args.to = pixels(step_.to);
    args.from = pixels(step_.from[0]);
    if (args.kind != kernels::WindowArgs::Kind::weighted) return args;
    args.weights = pixels(step_.from[1]);
    args.biases = array(step_.from[2]);
    return args;
  }

  Call operator()(kernels::LineArgs args) const {
    const View& from = step_.from[0];
    const Axes axes = outer_axes(step_, 1);
    args.groups = placing_.groups;
    args.extent = extent_of(axes);
    args.length = static_cast<int>(from.dims.back());
    args.to = array(step_.to, axes, 0);
    args.from = array(from, axes, 1);
    args.to_step = static_cast<int>(step_.to.steps.back());
    args.from_step = static_cast<int>(from.steps.back());
    if (step_.from.size() > 1) args.weights = array(step_.from[1]);
    return args;
  }

  Call operator()(kernels::ProductArgs args) const {
    const Axes axes = outer_axes(step_, 2);
    const auto matrix = [&](const View& view, std::size_t party) {
      Array result = array(view, axes, party);
      std::transform(view.steps.end() - 2, view.steps.end(), result.steps.end() - 2,
                     [](std::int64_t step) { return static_cast<int>(step); });
      return result;
    };
    args.groups = placing_.groups;
    args.extent = extent_of(axes);
    args.to = matrix(step_.to, 0);
    args.left = matrix(step_.from[0], 1);
    args.right = matrix(step_.from[1], 2);
    return args;
  }

  Call operator()(kernels::ConvolveArgs args) const {
    args.groups = placing_.groups;
    args.to = pixels(step_.to);
    args.from = pixels(step_.from[0]);
    args.weights = array(step_.from[1]);
    args.biases = array(step_.from[2]);
    if (step_.from.size() > 3) args.residual = pixels(step_.from[3]);
    return args;
  }

 private:
  static kernels::Extent extent_of(const Axes& axes) {
    kernels::Extent extent{std::max(static_cast<int>(axes.size()), 1)};
    for (std::size_t k = 0; k < axes.size(); ++k) {
      extent.sizes.at(k) = static_cast<int>(axes[k].size);
    }
    return extent;
  }

  Array array(const View& view) const {
    const Buffer& buffer = network_.buffers[view.buffer];
    Array result{.group_step = buffer.elements(), .is_half = buffer.is_half};
    // No step writes to the constants or the input.
    switch (buffer.role) {
      case Buffer::Role::scratch:
        result.data = placing_.scratch + buffer.place * placing_.groups.most;
        break;
      case Buffer::Role::constant:
        result.data = const_cast<std::byte*>(placing_.constants) + buffer.place;
        result.group_step = 0;
        break;
      case Buffer::Role::input:
        result.data = const_cast<std::byte*>(placing_.input);
        break;
      case Buffer::Role::output:
        result.data = placing_.outputs.at(buffer.place).data;
        result.group_step = placing_.outputs[buffer.place].group_floats;
        break;
    }
    result.data += view.offset * buffer.number_bytes();
    return result;
  }

  Array array(const View& view, const Axes& axes, std::size_t party) const {
    Array result = array(view);
    for (std::size_t k = 0; k < axes.size(); ++k) {
      result.steps.at(k) = static_cast<int>(axes[k].steps[party]);
    }
    return result;
  }

  Array pixels(const View& view) const {
    Array result = array(view);
    const auto step = [&](int axis) {
      return view.dims[axis] > 1 ? static_cast<int>(view.steps[axis]) : 0;
    };
    result.steps = {1, step(3), step(2), step(0)};
    return result;
  }

  const Network& network_;
  const Placing& placing_;
  const Step& step_;
};

}  // namespace

std::vector<Call> calls_of(const Network& network, const Placing& placing) {
  std::vector<Call> calls;
  calls.reserve(network.steps.size());
  for (const Step& step : network.steps) {
    calls.push_back(std::visit(Caller(network, placing, step), step.what));
  }
  return calls;
}

}  // namespace penstock::lowering
