// Operators on whole lines: reductions, softmax and normalisation.

#include <algorithm>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

using kernels::LineArgs;
using Kind = LineArgs::Kind;

/// Lines that lie across memory and are longer are best taken one axis at a time.
constexpr std::int64_t kLongestJoined = 256;

/// Swaps that axis with the last.
View along(const View& view, int axis) {
  const Order all = row_major(view.rank());
  Dims axes(all.begin(), all.end());
  std::swap(axes[axis], axes.back());
  return view.transposed(axes);
}

/// With a size of 1 along that axis.
View reduced(Lowerer& lowerer, const View& from, int axis, Kind kind,
             const std::optional<View>& weights = {}) {
  Dims dims = from.dims;
  dims[axis] = 1;
  View to = lowerer.builder.add(dims, View{0, 0, dims, from.steps}.order(), false);
  Step step{along(to, axis), {along(from, axis)}, LineArgs{.kind = kind}};
  if (weights) step.from.push_back(*weights);
  lowerer.builder.emit(std::move(step));
  return to;
}

/// Gives a line for each line. The axes from `first` to before `end` count as one.
View transformed(Lowerer& lowerer, const Node& node, int first, int end, const LineArgs& args) {
  const Dims dims = lowerer.input(node, 0).dims;
  require(is_real(lowerer.input(node, 0).type), "on integers");
  Dims flat(dims.begin(), dims.begin() + first);
  flat.push_back(count_of({dims.begin() + first, dims.begin() + end}));
  flat.insert(flat.end(), dims.begin() + end, dims.end());
  const View from = reshaped(lowerer, lowerer.view(node, 0), flat);
  const View to =
      lowerer.builder.add(flat, from.order(), lowerer.suits_halves(node.outputs[0], dims));
  lowerer.builder.emit({along(to, first), {along(from, first)}, args});
  return *to.reshaped(dims);
}

void reduce(Lowerer& lowerer, const Node& node, Kind kind, const Dims& axes, bool keeps_axes) {
  require(is_real(lowerer.input(node, 0).type), "on integers");
  const bool is_length = node.type == "ReduceL2";
  View view = lowerer.view(node, 0);
  if (is_length) {
    const View squares = lowerer.builder.add(view.dims, view.order(), false);
    lowerer.builder.write({{view}, {{kernels::Op::square}}}, squares);
    view = squares;
  }
  Order left;
  Dims dims;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const bool goes = axes.empty() || std::ranges::count(axes, axis) > 0 ||
                      std::ranges::count(axes, axis - view.rank()) > 0;
    if (goes && view.dims[axis] > 1) left.push_back(axis);
    if (!goes || keeps_axes) dims.push_back(goes ? 1 : view.dims[axis]);
  }
  while (!left.empty()) {
    std::ranges::sort(left, {}, [&](int axis) { return view.steps[axis]; });
    // The outermost, joined with those that follow it in memory.
    const int axis = left.back();
    left.pop_back();
    if (!left.empty()) {
      const int inner = left.back();
      const std::int64_t length = view.dims[axis] * view.dims[inner];
      if (view.steps[axis] == view.steps[inner] * view.dims[inner] && length <= kLongestJoined) {
        view.dims[inner] = length;
        view.dims[axis] = 1;
        continue;
      }
    }
    view = reduced(lowerer, view, axis, kind);
  }
  view = *view.reshaped(dims);
  is_length ? lowerer.set(node, Chain{{view}, {{kernels::Op::sqrt}}, view.order()})
            : lowerer.set(node, view);
}

/// A softmax that only a convolution to one channel reads, as in a YOLO's head, is the expected
/// value of that convolution's weights. Returns whether it was lowered so.
bool lower_expectation(Lowerer& lowerer, const Node& softmax, int axis) {
  const auto sole_reader = [&](const Node& node) {
    const auto& readers = lowerer.readers(node.outputs[0]);
    return readers.size() == 1 && readers[0] && readers[0]->inputs[0] == node.outputs[0]
               ? readers[0]
               : nullptr;
  };
  const Value& value = lowerer.input(softmax, 0);
  const Node* next = sole_reader(softmax);
  const Node* turn =
      next && next->type == "Transpose" ? std::exchange(next, sole_reader(*next)) : nullptr;
  const Dims axes = turn ? turn->get("perm", Dims{3, 2, 1, 0}) : Dims{0, 1, 2, 3};
  if (!next || next->type != "Conv" || value.rank() != 4 || axes.at(1) != axis) return false;
  const Value* weights = lowerer.find(next->inputs[1]);
  const Value* bias = next->has(2) ? lowerer.find(next->inputs[2]) : nullptr;
  if (!weights || !weights->constant || weights->dims != Dims{1, value.dims[axis], 1, 1} ||
      (next->has(2) && (!bias || !bias->constant)) ||
      next->get("strides", Dims(2, 1)) != Dims(2, 1) || next->get("pads", Dims(4)) != Dims(4)) {
    return false;
  }
  // The odds add up to 1, so the bias may go into each weight.
  std::vector<float> numbers = weights->constant->floats();
  for (float& number : numbers) number += bias ? bias->constant->floats().at(0) : 0;
  const View from = lowerer.view(softmax, 0).transposed(axes);
  const View to =
      reduced(lowerer, from, 1, Kind::expectation, lowerer.builder.add_constant(numbers));
  lowerer.fuse(softmax, value.type, value.dims);
  if (turn) lowerer.fuse(*turn, value.type, from.dims);
  lowerer.set(next->outputs[0], {value.type, to.dims, {}, to});
  return true;
}

void lower_softmax(Lowerer& lowerer, const Node& node) {
  // Before opset 13, all the axes from that one on make a line.
  const bool is_old = lowerer.opset() < 13;
  const int rank = lowerer.input(node, 0).rank();
  const int axis = axis_in(node.integer("axis", is_old ? 1 : -1), rank);
  const int end = is_old ? rank : axis + 1;
  if (end == axis + 1 && lower_expectation(lowerer, node, axis)) return;
  lowerer.set(node, transformed(lowerer, node, axis, end, {.kind = Kind::softmax}));
}

void normalize(Lowerer& lowerer, const Node& node, int first, bool is_by_channel) {
  const int rank = lowerer.input(node, 0).rank();
  const View plain =
      transformed(lowerer, node, first, rank,
                  {.kind = Kind::standardize, .epsilon = node.get("epsilon", 1e-5F)});
  Chain chain{{plain}, {}, plain.order()};
  for (const auto& [place, op] : {std::pair(1, kernels::Op::multiply), {2, kernels::Op::add}}) {
    if (!node.has(place)) continue;
    View operand = lowerer.view(node, place);
    Dims dims = operand.dims;
    if (is_by_channel) dims.resize(rank - 1, 1);
    chain.terms.push_back({op, 0, static_cast<int>(chain.operands.size())});
    chain.operands.push_back(operand.reshaped(dims)->broadcast(plain.dims));
  }
  lowerer.set(node, std::move(chain));
}

}  // namespace

void add_lines(Operators& all) {
  for (const auto& [type, kind] : {std::pair("ReduceMax", Kind::max),
                                   {"ReduceL2", Kind::sum},
                                   {"ReduceMean", Kind::mean},
                                   {"ReduceMin", Kind::min},
                                   {"ReduceSum", Kind::sum}}) {
    all[type] = [how = kind](Lowerer& lowerer, const Node& node) {
      const Dims axes = lowerer.integers(node, 1, "axes");
      require(!axes.empty() || node.integer("noop_with_empty_axes", 0) == 0, "with no axes");
      reduce(lowerer, node, how, axes, node.integer("keepdims", 1) == 1);
    };
  }
  all["GlobalAveragePool"] = all["GlobalMaxPool"] = [](Lowerer& lowerer, const Node& node) {
    const Order axes = row_major(lowerer.input(node, 0).rank());
    reduce(lowerer, node, node.type == "GlobalMaxPool" ? Kind::max : Kind::mean,
           {axes.begin() + 2, axes.end()}, true);
  };
  all["InstanceNormalization"] = [](Lowerer& lowerer, const Node& node) {
    normalize(lowerer, node, 2, true);
  };
  all["LayerNormalization"] = [](Lowerer& lowerer, const Node& node) {
    const int first = axis_in(node.integer("axis", -1), lowerer.input(node, 0).rank());
    normalize(lowerer, node, first, false);
  };
  all["Softmax"] = lower_softmax;
}

}  // namespace penstock::lowering
