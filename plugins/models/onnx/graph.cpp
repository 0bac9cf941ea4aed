#include "plugins/models/onnx/graph.hpp"

#include <onnx/onnx_pb.h>

#include <set>

namespace penstock {
namespace {

bool is_own_domain(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

Node::Attribute read_attribute(const onnx::AttributeProto& attribute) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT:
      return attribute.i();
    case onnx::AttributeProto::FLOAT:
      return attribute.f();
    case onnx::AttributeProto::STRING:
      return attribute.s();
    case onnx::AttributeProto::INTS:
      return Dims(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector(attribute.floats().begin(), attribute.floats().end());
    default:
      return {};
  }
}

/// A subgraph's own names are among them, but no name stands for two tensors.
void add_names_in(const onnx::GraphProto& graph, std::vector<std::string>& names) {
  for (const auto& output : graph.output()) names.push_back(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(names.end(), node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) add_names_in(attribute.g(), names);
  }
}

Node read_node(const onnx::NodeProto& proto, int index) {
  Node node{
      index,
      is_own_domain(proto.domain()) ? proto.op_type() : proto.domain() + '.' + proto.op_type(),
      {proto.input().begin(), proto.input().end()},
      {proto.output().begin(), proto.output().end()}};
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute);
    node.has_subgraphs = node.has_subgraphs || attribute.has_g();
    add_names_in(attribute.g(), node.inputs);
  }
  return node;
}

std::optional<Constant> read_tensor(const onnx::TensorProto& tensor) {
  Constant constant{static_cast<OnnxType>(tensor.data_type()),
                    {tensor.dims().begin(), tensor.dims().end()},
                    tensor.raw_data()};
  const std::size_t size = number_bytes(constant.type);
  // A type that is narrower than its field is in that field's low bytes.
  const auto take = [&](const auto& numbers) {
    for (const auto number : numbers) {
      constant.bytes.append(reinterpret_cast<const char*>(&number), std::min(size, sizeof number));
    }
  };
  take(tensor.float_data());
  take(tensor.int32_data());
  take(tensor.int64_data());
  take(tensor.double_data());
  if (size == 0 || constant.bytes.size() != size * count_of(constant.dims)) return std::nullopt;
  return constant;
}

void write_tensor(const std::string& name, const Constant& constant, onnx::TensorProto& tensor) {
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int>(constant.type));
  tensor.mutable_dims()->Add(constant.dims.begin(), constant.dims.end());
  tensor.set_raw_data(constant.bytes);
}

void add_cast(onnx::GraphProto& graph, const std::string& from, const std::string& to,
              OnnxType type) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Cast");
  node.add_input(from);
  node.add_output(to);
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("to");
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(static_cast<int>(type));
}

std::string name_between(const Cut& cut) {
  return cut.name + " at the cut";
}

}  // namespace

OnnxGraph::OnnxGraph(const std::string& bytes) {
  auto model = std::make_shared<onnx::ModelProto>();
  if (!model->ParseFromString(bytes)) throw ModelError("it is not an ONNX file");
  for (const auto& opset : model->opset_import()) {
    if (is_own_domain(opset.domain())) opset_ = opset.version();
  }
  for (const onnx::NodeProto& node : model->graph().node()) {
    nodes_.push_back(read_node(node, static_cast<int>(nodes_.size())));
  }
  model_ = std::move(model);
}

std::map<std::string, Constant> OnnxGraph::constants() const {
  std::map<std::string, Constant> constants;
  const auto add = [&](const std::string& name, const onnx::TensorProto& tensor) {
    if (auto constant = read_tensor(tensor)) constants[name] = std::move(*constant);
  };
  for (const auto& tensor : model_->graph().initializer()) add(tensor.name(), tensor);
  for (const Node& node : nodes_) {
    if (node.type != "Constant" || !node.attributes.contains("value")) continue;
    add(node.outputs.at(0), model_->graph().node(node.index).attribute(0).t());
  }
  return constants;
}

onnx::ModelProto OnnxGraph::blank() const {
  onnx::ModelProto model;
  // From version 4 on, an initializer need not be an input.
  model.set_ir_version(std::max<std::int64_t>(model_->ir_version(), 4));
  *model.mutable_opset_import() = model_->opset_import();
  *model.mutable_functions() = model_->functions();
  model.mutable_graph()->set_name("part");
  return model;
}

std::string OnnxGraph::alone(const Node& node, const std::vector<const Constant*>& inputs) const {
  onnx::ModelProto model = blank();
  onnx::GraphProto& graph = *model.mutable_graph();
  *graph.add_node() = model_->graph().node(node.index);
  std::set<std::string> added;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!inputs[k] || !added.insert(node.inputs[k]).second) continue;
    write_tensor(node.inputs[k], *inputs[k], *graph.add_initializer());
  }
  for (const std::string& name : node.outputs) graph.add_output()->set_name(name);
  return model.SerializeAsString();
}

std::string OnnxGraph::before(const std::vector<Cut>& cuts) const {
  onnx::ModelProto model = *model_;
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.clear_output();
  for (const Cut& cut : cuts) {
    add_cast(graph, cut.name, name_between(cut), OnnxType::f32);
    graph.add_output()->set_name(name_between(cut));
  }
  return model.SerializeAsString();
}

std::string OnnxGraph::after(const std::vector<Cut>& cuts, const std::vector<int>& nodes,
                             const std::map<std::string, Constant>& known,
                             const std::vector<std::string>& outputs) const {
  onnx::ModelProto model = blank();
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const Cut& cut : cuts) {
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name_between(cut));
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (const std::int64_t size : cut.dims) shape.add_dim()->set_dim_value(size);
    add_cast(graph, name_between(cut), cut.name, cut.type);
  }
  std::set<std::string> read(outputs.begin(), outputs.end());
  for (const int node : nodes) {
    *graph.add_node() = model_->graph().node(node);
    read.insert(nodes_[node].inputs.begin(), nodes_[node].inputs.end());
  }
  for (const auto& tensor : model_->graph().initializer()) {
    if (read.contains(tensor.name())) *graph.add_initializer() = tensor;
  }
  *graph.mutable_sparse_initializer() = model_->graph().sparse_initializer();
  for (const auto& [name, constant] : known) write_tensor(name, constant, *graph.add_initializer());
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
  return model.SerializeAsString();
}

}  // namespace penstock
