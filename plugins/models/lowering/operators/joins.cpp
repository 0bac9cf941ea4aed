// Operators that lay tensors side by side. Where it can, each part is made in its place.

#include <algorithm>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

/// That of the largest part, unless the whole goes on to a convolution.
Order order_for(Lowerer& lowerer, const Node& node, int rank) {
  const auto is_convolution = [](const Node* reader) { return reader && reader->type == "Conv"; };
  if (rank == 4 && std::ranges::any_of(lowerer.readers(node.outputs[0]), is_convolution)) {
    return kChannelsLast;
  }
  const std::string& largest = *std::ranges::max_element(node.inputs, {}, [&](const auto& name) {
    const Value& part = *lowerer.find(name);
    return part.constant ? 0 : count_of(part.dims);
  });
  return lowerer.chain(largest).order;
}

View add_whole(Lowerer& lowerer, const Node& node, const Dims& dims) {
  const std::string& name = node.outputs[0];
  if (lowerer.readers(name) == std::vector<const Node*>{nullptr}) {
    return lowerer.output_for(name, dims);
  }
  const Order order = order_for(lowerer, node, static_cast<int>(dims.size()));
  const bool are_halves = std::ranges::all_of(node.inputs, [&](const std::string& part) {
    const std::optional<View>& view = lowerer.find(part)->view;
    return view && lowerer.builder.buffer_of(*view).is_half;
  });
  return lowerer.builder.add(dims, order, are_halves || lowerer.suits_halves(name, dims));
}

void lower_concat(Lowerer& lowerer, const Node& node) {
  Dims dims = lowerer.input(node, 0).dims;
  const int axis = axis_in(node.integer("axis", 1), static_cast<int>(dims.size()));
  dims[axis] = 0;
  for (const std::string& name : node.inputs) dims[axis] += lowerer.find(name)->dims.at(axis);
  const View whole = add_whole(lowerer, node, dims);

  std::vector<View> parts;
  std::vector<View> targets;
  std::int64_t start = 0;
  for (const std::string& name : node.inputs) {
    const std::int64_t size = lowerer.find(name)->dims[axis];
    if (size == 0) continue;
    const View target = whole.sliced(axis, std::exchange(start, start + size), size);
    require(lowerer.find(name)->dims == target.dims, "on sizes that differ");
    const Chain chain = lowerer.chain(name);
    if (chain.terms.empty()) {
      parts.push_back(chain.operands.front());
      targets.push_back(target);
    } else {
      lowerer.builder.write(chain, target);
    }
  }
  lowerer.builder.move_into(parts, targets);
  for (std::size_t k = 0; k < parts.size(); ++k) {
    if (!parts[k].is_same(targets[k])) lowerer.builder.write({{parts[k]}}, targets[k]);
  }
  lowerer.set(node, whole);
}

View padded(Lowerer& lowerer, const View& view, int axis, std::int64_t before, std::int64_t after,
            const View& filling) {
  Builder& builder = lowerer.builder;
  const std::int64_t length = view.dims[axis];
  Dims dims = view.dims;
  dims[axis] += before + after;
  View whole = builder.add(dims, view.order(), builder.buffer_of(view).is_half);
  builder.write({{view}}, whole.sliced(axis, before, length));
  for (const auto& [start, size] : {std::pair(0L, before), {before + length, after}}) {
    const View margin = whole.sliced(axis, start, size);
    if (size > 0) builder.write({{filling.broadcast(margin.dims)}}, margin);
  }
  return whole;
}

void lower_pad(Lowerer& lowerer, const Node& node) {
  const Dims pads = lowerer.integers(node, 1, "pads");
  const std::string mode = node.text("mode", "constant");
  require(mode != "wrap" && std::ranges::all_of(pads, [](std::int64_t pad) { return pad >= 0; }),
          "that wraps or crops");
  const float number =
      node.has(2) ? lowerer.constant(node, 2).floats().at(0) : node.get("value", 0.0F);
  View view = lowerer.view(node, 0);
  const Order all = row_major(view.rank());
  const Dims axes = lowerer.integers(node, 3, "axes", {all.begin(), all.end()});
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const int axis = axis_in(axes[k], view.rank());
    const std::int64_t before = pads.at(k);
    const std::int64_t after = pads.at(k + axes.size());
    const std::int64_t last = view.dims[axis] - 1;
    if (before + after == 0) continue;
    if (mode == "constant") {
      view = padded(lowerer, view, axis, before, after, lowerer.builder.add_constant({&number, 1}));
      continue;
    }
    require(mode == "edge" || std::max(before, after) <= last, "past its input");
    std::vector<float> picks;
    for (std::int64_t at = -before; at <= last + after; ++at) {
      const std::int64_t nearest = std::clamp<std::int64_t>(at, 0, last);
      picks.push_back(static_cast<float>(mode == "edge" ? nearest : 2 * nearest - at));
    }
    view = picked(lowerer, view, axis, picks);
  }
  lowerer.set(node, view);
}

}  // namespace

void add_joins(Operators& all) {
  all["Concat"] = lower_concat;
  all["Pad"] = lower_pad;
}

}  // namespace penstock::lowering
