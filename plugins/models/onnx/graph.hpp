#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plugins/models/onnx/constant.hpp"

namespace onnx {
class ModelProto;
}

namespace penstock {

struct Node {
  using Attribute =
      std::variant<std::monostate, std::int64_t, float, std::string, Dims, std::vector<float>>;

  /// Whether the optional input at that place is given.
  bool has(std::size_t input) const { return input < inputs.size() && !inputs[input].empty(); }

  template <class T>
  T get(const std::string& name, T otherwise) const {
    const auto found = attributes.find(name);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (value) return *value;
    return otherwise;
  }
  std::int64_t integer(const std::string& name, std::int64_t otherwise) const {
    return get(name, otherwise);
  }
  std::string text(const std::string& name, const char* otherwise) const {
    return get<std::string>(name, otherwise);
  }

  int index = 0;
  /// With its domain before it, unless that is ONNX's own.
  std::string type;
  /// Those that its subgraphs take from outside come last.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  bool has_subgraphs = false;
};

/// A tensor at which a graph is cut in two. Between the parts it is f32.
struct Cut {
  std::string name;
  OnnxType type = OnnxType::f32;
  Dims dims;
};

/// A model's graph, by ONNX's schema. It also writes parts of itself as models of their own.
class OnnxGraph {
 public:
  /// ONNX Runtime has accepted the bytes.
  explicit OnnxGraph(const std::string& bytes);

  std::int64_t opset() const { return opset_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  /// Its initializers and what its `Constant` nodes give, as far as their types are known.
  std::map<std::string, Constant> constants() const;

  /// A model with no input, whose outputs are those of the node on these inputs.
  std::string alone(const Node& node, const std::vector<const Constant*>& inputs) const;
  /// The whole, with the cuts as its outputs.
  std::string before(const std::vector<Cut>& cuts) const;
  /// Those of its nodes, with the cuts as their inputs. `known` tensors stand for the nodes that
  /// give them.
  std::string after(const std::vector<Cut>& cuts, const std::vector<int>& nodes,
                    const std::map<std::string, Constant>& known,
                    const std::vector<std::string>& outputs) const;

 private:
  /// With its versions and functions, and nothing in its graph.
  onnx::ModelProto blank() const;

  std::shared_ptr<const onnx::ModelProto> model_;
  std::int64_t opset_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace penstock
