#include "plugins/models/onnx/inputs.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

namespace penstock {
namespace {

/// Nodes that give one tensor, by way of others that are named after it.
class Recipe {
 public:
  explicit Recipe(std::string name) : name_(std::move(name)) {}

  std::string add(const char* type, const std::vector<std::string>& inputs) {
    onnx::NodeProto& node = *nodes_.Add();
    node.set_op_type(type);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(concat(name_, " at step ", nodes_.size()));
    return node.output(0);
  }

  std::string add(const char* type, const std::vector<std::string>& inputs, const char* key,
                  std::int64_t value) {
    std::string output = add(type, inputs);
    attribute(key, onnx::AttributeProto::INT).set_i(value);
    return output;
  }

  std::string list(const Dims& values) {
    std::string output = add("Constant", {});
    onnx::TensorProto& tensor = *attribute("value", onnx::AttributeProto::TENSOR).mutable_t();
    tensor.set_data_type(onnx::TensorProto::INT64);
    tensor.add_dims(std::ssize(values));
    tensor.mutable_int64_data()->Add(values.begin(), values.end());
    return output;
  }

  /// The last node gives the tensor. They go before the graph's own, which read it.
  void put_in(onnx::GraphProto& graph) {
    nodes_.rbegin()->set_output(0, name_);
    for (onnx::NodeProto& node : *graph.mutable_node()) *nodes_.Add() = std::move(node);
    graph.mutable_node()->Swap(&nodes_);
  }

 private:
  onnx::AttributeProto& attribute(const char* name, onnx::AttributeProto::AttributeType type) {
    onnx::AttributeProto& added = *nodes_.rbegin()->add_attribute();
    added.set_name(name);
    added.set_type(type);
    return added;
  }

  std::string name_;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes_;
};

/// `picture` is [batch, channels, height, width].
bool work_out(const onnx::ValueInfoProto& input, const std::string& picture,
              onnx::GraphProto& graph) {
  const Dims dims = declared_dims(input);
  const bool is_sizes = input.name() == "orig_target_sizes" && dims.size() == 2;
  const bool is_mask = input.name() == "pixel_mask" && dims.size() == 3;
  if (!is_sizes && !is_mask) return false;
  Recipe recipe(input.name());
  const std::string shape = recipe.add("Shape", {picture});
  const auto sizes_at = [&](const Dims& axes) {
    return recipe.add("Gather", {shape, recipe.list(axes)});
  };
  std::vector<std::string> sizes{sizes_at({0})};
  for (std::int64_t axis = 1; axis < std::ssize(dims); ++axis) {
    const std::int64_t size = is_sizes ? 2 : dims[axis];
    sizes.push_back(size < 0 ? sizes_at({axis + 1}) : recipe.list({size}));
  }
  const std::string row = is_sizes ? sizes_at({3, 2}) : recipe.list({1});
  const std::string all = recipe.add("Expand", {row, recipe.add("Concat", sizes, "axis", 0)});
  recipe.add("Cast", {all}, "to", input.type().tensor_type().elem_type());
  recipe.put_in(graph);
  return true;
}

}  // namespace

std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph) {
  std::set<std::string> weights;
  for (const onnx::TensorProto& tensor : graph.initializer()) weights.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!weights.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

Dims declared_dims(const onnx::ValueInfoProto& value) {
  Dims dims;
  for (const auto& size : value.type().tensor_type().shape().dim()) {
    dims.push_back(size.dim_value() > 0 ? size.dim_value() : -1);
  }
  return dims;
}

bool work_out_picture_inputs(onnx::GraphProto& graph) {
  const auto inputs = fed_inputs(graph);
  const auto picture = std::ranges::find_if(
      inputs, [](const auto* input) { return declared_dims(*input).size() == 4; });
  if (picture == inputs.end()) return false;
  std::set<std::string> done;
  for (const onnx::ValueInfoProto* input : inputs) {
    if (work_out(*input, (*picture)->name(), graph)) done.insert(input->name());
  }
  for (int index = graph.input_size() - 1; index >= 0; --index) {
    if (done.contains(graph.input(index).name())) graph.mutable_input()->DeleteSubrange(index, 1);
  }
  return !done.empty();
}

}  // namespace penstock
