#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plugins/models/onnx/graph.hpp"

namespace penstock::test {

/// Writes made-up models. Values go by their names.
class OnnxWriter {
 public:
  using Attributes = std::map<std::string, Node::Attribute>;

  /// Its numbers are f16, or else f32.
  explicit OnnxWriter(bool in_halves, int opset = 17);

  /// These sizes follow the batch, which is free unless it is given.
  std::string input(const Dims& dims, std::int64_t batch = 0);
  std::string numbers(const Dims& dims, std::span<const float> values);
  std::string floats(const std::vector<float>& values);  ///< In f32, whatever the rest is.
  std::string ints(const Dims& values);
  std::string constant(const Constant& constant);

  std::string node(const std::string& type, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});
  std::vector<std::string> nodes(const std::string& type, const std::vector<std::string>& inputs,
                                 const Attributes& attributes, std::size_t outputs);
  std::vector<std::string> split(const std::string& input, const Dims& sizes);

  /// The file's bytes. `dims`, if given, are the first output's.
  std::string finish(const std::vector<std::string>& outputs, const Dims& dims = {});

 private:
  std::string next_name() { return std::to_string(names_++); }

  OnnxType type_;
  int names_ = 0;
  std::shared_ptr<onnx::ModelProto> model_;
};

}  // namespace penstock::test
