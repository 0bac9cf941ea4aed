#include "plugins/models/lowering/axes.hpp"

#include <algorithm>

namespace penstock::lowering {
namespace {

/// The first `rank` axes by the steps of the view `leader`. The axis `apart` is neither dropped nor
/// joined.
Axes joined_axes(const Step& step, std::size_t operands, int rank, std::size_t leader, int apart) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (step.to.dims[axis] == 1 && axis != apart) continue;
    Axis& added = axes.emplace_back(Axis{step.to.dims[axis], {step.to.steps[axis]}, axis});
    for (std::size_t k = 0; k < operands; ++k) added.steps.push_back(step.from[k].steps[axis]);
  }
  std::ranges::stable_sort(axes, {}, [&](const Axis& axis) {
    return std::tuple(axis.steps[leader] == 0, axis.steps[leader], axis.original != apart);
  });
  Axes joined;
  for (const Axis& axis : axes) {
    const auto follows = [&](const Axis& inner) {
      return inner.original != apart && axis.original != apart &&
             std::ranges::equal(inner.steps, axis.steps, [&](std::int64_t a, std::int64_t b) {
               return a * inner.size == b;
             });
    };
    if (!joined.empty() && follows(joined.back())) {
      joined.back().size *= axis.size;
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

}  // namespace

/// Runs go along the first operand's innermost axis, so that it is read in vectors, and
/// neighbouring threads along that of `to`, so that their writes join.
MapAxes arrange(const Step& step, const Map& map) {
  constexpr int kChannelAxis = 1;
  const std::size_t operands = step.from.size() - map.picked;
  const int apart = map.pads ? kChannelAxis : map.pick_axis;
  MapAxes result{joined_axes(step, operands, step.to.rank(), 0, apart)};
  Axes& axes = result.all;
  const auto is_picked = [&](const Axis& axis) { return axis.original == map.pick_axis; };
  if (std::ranges::all_of(axes, is_picked)) axes.push_back({1, Dims(operands + 1), -2});

  const auto innermost = std::ranges::find_if(axes, [&](const Axis& axis) {
    return axis.steps[1] == 1 && !is_picked(axis) && (map.pads || axis.size >= kernels::kRun / 2);
  });
  if (innermost != axes.end() && innermost != axes.begin()) {
    std::rotate(axes.begin() + 1, innermost, innermost + 1);
    // Padding is written along the channels, so there the two change their parts.
    if (map.pads) std::swap(axes[0], axes[1]);
    result.run = 1;
  } else if (is_picked(axes.front())) {
    result.run = 1;
  }
  const auto picked = std::ranges::find_if(axes, is_picked);
  if (picked != axes.end()) result.pick = static_cast<int>(picked - axes.begin());
  return result;
}

Axes outer_axes(const Step& step, int inner) {
  return joined_axes(step, inner, step.to.rank() - inner, inner == 1 ? 1 : 0, -1);
}

bool fits_kernel(const Step& step) {
  constexpr std::size_t kMost = kernels::kMaxAxes;
  if (const Map* map = std::get_if<Map>(&step.what)) return arrange(step, *map).all.size() <= kMost;
  if (std::holds_alternative<kernels::LineArgs>(step.what)) {
    return outer_axes(step, 1).size() <= kMost;
  }
  return !std::holds_alternative<kernels::ProductArgs>(step.what) ||
         outer_axes(step, 2).size() <= kMost - 2;
}

}  // namespace penstock::lowering
