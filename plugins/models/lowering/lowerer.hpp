#pragma once

#include <map>
#include <set>
#include <string>

#include "plugins/models/lowering/builder.hpp"
#include "plugins/models/onnx/graph.hpp"

namespace penstock::lowering {

/// A tensor of the graph. It is a constant, a view or a chain; or none of them, if it was fused
/// away and only its sizes can still be asked for.
struct Value {
  int rank() const { return static_cast<int>(dims.size()); }

  OnnxType type = OnnxType::f32;  ///< As the graph has it. Buffers hold all types as reals.
  Dims dims;
  std::optional<Constant> constant;
  std::optional<View> view;
  std::optional<Chain> chain;
};

/// What the lowering of each operator works with: the values so far, who reads them, and the
/// network.
class Lowerer {
 public:
  /// Convolutions work `in_halves` or else in f32. `graph` outlives it.
  Lowerer(const OnnxGraph& graph, const std::vector<std::string>& outputs, bool in_halves);
  Lowerer(const Lowerer&) = delete;
  Lowerer& operator=(const Lowerer&) = delete;

  /// Goes through all the nodes, once the input has been set.
  void run();

  std::int64_t opset() const { return graph_.opset(); }
  bool in_halves() const { return in_halves_; }

  /// Null if it is left to ONNX Runtime, or has not come yet.
  Value* find(const std::string& name);
  Value& input(const Node& node, std::size_t place) { return values_.at(node.inputs.at(place)); }
  /// Throws `NotLowered` unless that input is a constant.
  const Constant& constant(const Node& node, std::size_t place);
  /// An input that was an attribute in earlier opsets.
  Dims integers(const Node& node, std::size_t place, const char* attribute, Dims otherwise = {});

  /// Gives it a place in memory, if it has none yet.
  View view(const std::string& name);
  View view(const Node& node, std::size_t place) { return view(node.inputs.at(place)); }
  /// Its own, unless another node needs it too.
  Chain chain(const std::string& name);
  /// As [image, channel, y, x], where a convolution can take it; so with padding.
  View convolvable(const std::string& name, const Dims& as);

  void set(const std::string& name, Value value) { values_[name] = std::move(value); }
  /// The node's first output, with the type of its first input.
  void set(const Node& node, const View& view);
  void set(const Node& node, Chain chain);

  /// Those that need its numbers, and not only its sizes. An output of the model has a null one.
  const std::vector<const Node*>& readers(const std::string& name) { return readers_[name]; }
  /// The node has been fused into an earlier one's step, and its output has these sizes.
  void fuse(const Node& node, OnnxType type, const Dims& dims);
  /// Halves are for what goes on to convolutions. A head's arithmetic keeps the digits of f32.
  bool suits_halves(const std::string& name, const Dims& dims) const;

  /// Where that tensor leaves the network, as dense floats.
  View output_for(const std::string& name, const Dims& dims);
  /// Makes it the network's output of that number.
  void give(const std::string& name, std::size_t number);

  /// By node, for those that were the first on their path not to be lowered.
  const std::map<int, std::string>& refusals() const { return refusals_; }

  Builder builder;

 private:
  void take(const Node& node);
  bool fold(const Node& node);
  void note_shape(const Node& node);

  const OnnxGraph& graph_;
  const bool in_halves_;
  std::map<std::string, Value> values_;
  std::map<std::string, std::vector<const Node*>> readers_;
  std::set<std::string> before_layers_;
  std::map<std::string, View> outputs_;
  std::map<int, std::string> refusals_;
};

inline bool reads_only_sizes(const Node& node) {
  return node.type == "Shape" || node.type == "Size";
}

/// Negative axes count from the end.
inline int axis_in(std::int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace penstock::lowering
