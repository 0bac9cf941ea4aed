// Operators that only give another view of their input, wherever its steps allow that.

#include <algorithm>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

void reshape_to(Lowerer& lowerer, const Node& node, const Dims& dims) {
  lowerer.set(node, reshaped(lowerer, lowerer.view(node, 0), dims));
}

void lower_identity(Lowerer& lowerer, const Node& node) {
  require(!node.has(2) || lowerer.constant(node, 2).integers().at(0) == 0, "for training");
  Chain chain = lowerer.chain(node.inputs[0]);
  chain.terms.empty() ? lowerer.set(node, chain.operands.front()) : lowerer.set(node, chain);
}

void lower_reshape(Lowerer& lowerer, const Node& node) {
  const Dims& from = lowerer.input(node, 0).dims;
  Dims dims = lowerer.integers(node, 1, "shape");
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 0) dims[axis] = from.at(axis);
  }
  if (const auto free = std::ranges::find(dims, -1); free != dims.end()) {
    *free = count_of(from) / -count_of(dims);
  }
  require(count_of(dims) == count_of(from), "to another number of elements");
  reshape_to(lowerer, node, dims);
}

void lower_flatten(Lowerer& lowerer, const Node& node) {
  const Value& from = lowerer.input(node, 0);
  const auto middle = from.dims.begin() + axis_in(node.integer("axis", 1), from.rank());
  reshape_to(lowerer, node,
             {count_of({from.dims.begin(), middle}), count_of({middle, from.dims.end()})});
}

void lower_squeeze(Lowerer& lowerer, const Node& node) {
  const Value& from = lowerer.input(node, 0);
  const Dims axes = lowerer.integers(node, 1, "axes");
  Dims dims;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const bool is_named =
        std::ranges::count(axes, axis) + std::ranges::count(axes, axis - from.rank()) > 0;
    if (axes.empty() ? from.dims[axis] != 1 : !is_named) dims.push_back(from.dims[axis]);
  }
  reshape_to(lowerer, node, dims);
}

void lower_unsqueeze(Lowerer& lowerer, const Node& node) {
  Dims dims = lowerer.input(node, 0).dims;
  Dims axes = lowerer.integers(node, 1, "axes");
  for (std::int64_t& axis : axes) axis = axis_in(axis, static_cast<int>(dims.size() + axes.size()));
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  reshape_to(lowerer, node, dims);
}

void lower_transpose(Lowerer& lowerer, const Node& node) {
  const View from = lowerer.view(node, 0);
  const Order all = row_major(from.rank());
  lowerer.set(node, from.transposed(node.get("perm", Dims(all.rbegin(), all.rend()))));
}

void lower_expand(Lowerer& lowerer, const Node& node) {
  const View from = lowerer.view(node, 0);
  lowerer.set(node,
              from.broadcast(broadcast_dims(from.dims, lowerer.constant(node, 1).integers())));
}

void lower_split(Lowerer& lowerer, const Node& node) {
  const View from = lowerer.view(node, 0);
  const int axis = axis_in(node.integer("axis", 0), from.rank());
  const auto parts = std::ssize(node.outputs);
  const Dims sizes =
      lowerer.integers(node, 1, "split", Dims(parts, round_up(from.dims[axis], parts) / parts));
  std::int64_t start = 0;
  for (std::ptrdiff_t part = 0; part < parts; start += sizes[part++]) {
    const View view = from.sliced(axis, start, std::min(sizes.at(part), from.dims[axis] - start));
    lowerer.set(node.outputs[part], {lowerer.input(node, 0).type, view.dims, {}, view});
  }
}

void lower_slice(Lowerer& lowerer, const Node& node) {
  View view = lowerer.view(node, 0);
  const Dims starts = lowerer.integers(node, 1, "starts");
  const Dims ends = lowerer.integers(node, 2, "ends");
  const Order all = row_major(view.rank());
  const Dims axes = lowerer.integers(node, 3, "axes", {all.begin(), all.end()});
  const Dims strides = lowerer.integers(node, 4, "steps", Dims(starts.size(), 1));
  for (std::size_t k = 0; k < starts.size(); ++k) {
    const int axis = axis_in(axes.at(k), view.rank());
    const std::int64_t length = view.dims[axis];
    const std::int64_t stride = std::clamp(strides.at(k), -length, length);
    const std::int64_t back = stride < 0 ? 1 : 0;
    const auto edge = [&](std::int64_t at, std::int64_t least) {
      return std::clamp(at < 0 ? at + length : at, least, length - back);
    };
    const std::int64_t start = edge(starts[k], 0);
    const std::int64_t size = (edge(ends.at(k), -back) - start + stride + 2 * back - 1) / stride;
    require(size > 0, "with an empty result");
    std::vector<float> picks;
    for (std::int64_t at = 0; at < size * back; ++at) {
      picks.push_back(static_cast<float>(start + at * stride));
    }
    view = back == 1 ? picked(lowerer, view, axis, picks) : view.sliced(axis, start, size, stride);
  }
  lowerer.set(node, view);
}

void lower_gather(Lowerer& lowerer, const Node& node) {
  const Constant& indices = lowerer.constant(node, 1);
  const View from = lowerer.view(node, 0);
  const int axis = axis_in(node.integer("axis", 0), from.rank());
  Dims places = indices.integers();
  require(!places.empty(), "with an empty result");
  for (std::int64_t& place : places) place += place < 0 ? from.dims[axis] : 0;
  require(std::ranges::min(places) >= 0 && std::ranges::max(places) < from.dims[axis],
          "past its input");
  const std::int64_t stride = places.size() > 1 ? places[1] - places[0] : 1;
  const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != stride; };
  const View taken = stride > 0 && std::ranges::adjacent_find(places, is_uneven) == places.end()
                         ? from.sliced(axis, places[0], std::ssize(places), stride)
                         : picked(lowerer, from, axis, {places.begin(), places.end()});
  Dims dims = from.without(axis).dims;
  dims.insert(dims.begin() + axis, indices.dims.begin(), indices.dims.end());
  lowerer.set(node, reshaped(lowerer, taken, dims));
}

}  // namespace

View reshaped(Lowerer& lowerer, const View& view, const Dims& dims) {
  if (const auto same = view.reshaped(dims)) return *same;
  // Where only channels were mixed, as in a shuffle, the next convolution wants them last again.
  const bool keeps_pixels = dims.size() == 4 && view.rank() >= 2 && view.steps.back() != 1 &&
                            dims[2] * dims[3] % view.dims.back() == 0 &&
                            dense_view(0, dims, kChannelsLast).reshaped(view.dims);
  View to = lowerer.builder.add(
      dims, keeps_pixels ? kChannelsLast : row_major(static_cast<int>(dims.size())),
      lowerer.builder.buffer_of(view).is_half);
  lowerer.builder.write({{view}}, *to.reshaped(view.dims));
  return to;
}

View picked(Lowerer& lowerer, const View& view, int axis, const std::vector<float>& picks,
            const std::vector<float>& next_picks, const std::vector<float>& shares) {
  using kernels::Op;
  constexpr std::int64_t kLargestExact = 1 << 24;
  require(view.dims[axis] <= kLargestExact, "on so long an axis");
  Builder& builder = lowerer.builder;
  Dims dims = view.dims;
  dims[axis] = std::ssize(picks);
  View to = builder.add(dims, view.order(), builder.buffer_of(view).is_half);
  // The kernel goes where the table says, so for a move of its buffer the view spans the whole
  // axis.
  if (next_picks.empty()) {
    builder.emit({to, {view, builder.add_constant(picks)}, Map{.pick_axis = axis, .picked = 1}});
    return to;
  }
  Dims along(dims.size(), 1);
  along[axis] = dims[axis];
  const View share = builder.add_constant(shares).reshaped(along)->broadcast(dims);
  builder.emit({to,
                {view, view, share, builder.add_constant(next_picks), builder.add_constant(picks)},
                Map{.terms = {{Op::subtract, 0, 1}, {Op::multiply, 0, 2}, {Op::add, 0, 1}},
                    .pick_axis = axis,
                    .picked = 2}});
  return to;
}

void add_moves(Operators& all) {
  all["Dropout"] = all["Identity"] = lower_identity;
  all["Expand"] = lower_expand;
  all["Flatten"] = lower_flatten;
  all["Gather"] = lower_gather;
  all["Reshape"] = lower_reshape;
  all["Slice"] = lower_slice;
  all["Split"] = lower_split;
  all["Squeeze"] = lower_squeeze;
  all["Transpose"] = lower_transpose;
  all["Unsqueeze"] = lower_unsqueeze;
}

}  // namespace penstock::lowering
