#include "tests/support/onnx_writer.hpp"

#include <onnx/onnx_pb.h>

#include "kernels/infer/tensors.hpp"

namespace penstock::test {
namespace {

void describe_port(onnx::ValueInfoProto& port, OnnxType type, std::int64_t batch,
                   const Dims& dims) {
  onnx::TypeProto::Tensor& tensor = *port.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type));
  auto& first = *tensor.mutable_shape()->add_dim();
  batch > 0 ? first.set_dim_value(batch) : first.set_dim_param("batch");
  for (const std::int64_t size : dims) tensor.mutable_shape()->add_dim()->set_dim_value(size);
}

void write_attribute(const Node::Attribute& value, onnx::AttributeProto& to) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    to.set_type(onnx::AttributeProto::INT);
    to.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    to.set_type(onnx::AttributeProto::FLOAT);
    to.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    to.set_type(onnx::AttributeProto::STRING);
    to.set_s(*text);
  } else {
    to.set_type(onnx::AttributeProto::INTS);
    for (const std::int64_t each : std::get<Dims>(value)) to.add_ints(each);
  }
}

}  // namespace

OnnxWriter::OnnxWriter(bool in_halves, int opset)
    : type_(in_halves ? OnnxType::f16 : OnnxType::f32),
      model_(std::make_shared<onnx::ModelProto>()) {
  model_->set_ir_version(8);
  model_->add_opset_import()->set_version(opset);
  model_->mutable_graph()->set_name("made up");
}

std::string OnnxWriter::input(const Dims& dims, std::int64_t batch) {
  onnx::ValueInfoProto& port = *model_->mutable_graph()->add_input();
  port.set_name(next_name());
  describe_port(port, type_, batch, dims);
  return port.name();
}

std::string OnnxWriter::constant(const Constant& constant) {
  onnx::TensorProto& tensor = *model_->mutable_graph()->add_initializer();
  tensor.set_name(next_name());
  tensor.set_data_type(static_cast<int>(constant.type));
  tensor.mutable_dims()->Add(constant.dims.begin(), constant.dims.end());
  tensor.set_raw_data(constant.bytes);
  return tensor.name();
}

std::string OnnxWriter::numbers(const Dims& dims, std::span<const float> values) {
  std::string bytes(values.size() * number_bytes(type_), '\0');
  kernels::from_floats(values, type_ == OnnxType::f16 ? kernels::Number::f16 : kernels::Number::f32,
                       reinterpret_cast<std::byte*>(bytes.data()));
  return constant({type_, dims, bytes});
}

std::string OnnxWriter::floats(const std::vector<float>& values) {
  return constant(Constant::of({std::ssize(values)}, values));
}

std::string OnnxWriter::ints(const Dims& values) {
  return constant(Constant::of({std::ssize(values)}, values));
}

std::vector<std::string> OnnxWriter::nodes(const std::string& type,
                                           const std::vector<std::string>& inputs,
                                           const Attributes& attributes, std::size_t outputs) {
  onnx::NodeProto& node = *model_->mutable_graph()->add_node();
  node.set_op_type(type);
  for (const std::string& name : inputs) node.add_input(name);
  while (outputs-- > 0) node.add_output(next_name());
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    write_attribute(value, attribute);
  }
  return {node.output().begin(), node.output().end()};
}

std::string OnnxWriter::node(const std::string& type, const std::vector<std::string>& inputs,
                             const Attributes& attributes) {
  return nodes(type, inputs, attributes, 1).front();
}

std::vector<std::string> OnnxWriter::split(const std::string& input, const Dims& sizes) {
  return nodes("Split", {input, ints(sizes)}, {{"axis", 1}}, sizes.size());
}

std::string OnnxWriter::finish(const std::vector<std::string>& outputs, const Dims& dims) {
  onnx::GraphProto& graph = *model_->mutable_graph();
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
  if (!dims.empty()) describe_port(*graph.mutable_output(0), type_, 0, dims);
  return model_->SerializeAsString();
}

}  // namespace penstock::test
