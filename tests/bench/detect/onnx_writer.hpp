#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace penstock::bench {

/// Writes as much of ONNX as a made-up model needs. Values go by their names.
class OnnxWriter {
 public:
  using Ints = std::vector<std::int64_t>;
  using Attributes = std::map<std::string, std::variant<std::int64_t, Ints>>;

  /// Its numbers are f16, or else f32.
  explicit OnnxWriter(bool in_halves) : in_halves_(in_halves) {}

  /// The dimensions of the input and of the output follow a free batch.
  std::string input(const Ints& dims);
  std::string numbers(const Ints& dims, std::span<const float> values);
  std::string floats(const std::vector<float>& values);  ///< In f32, whatever the rest is.
  std::string ints(const Ints& values);

  std::string node(const std::string& type, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});
  std::vector<std::string> split(const std::string& input, const Ints& sizes);

  /// The file's bytes.
  std::string finish(const std::string& output, const Ints& dims) const;

 private:
  std::string constant(int type, const Ints& dims, std::span<const std::byte> bytes);
  std::vector<std::string> add_node(const std::string& type, const std::vector<std::string>& inputs,
                                    const Attributes& attributes, std::size_t outputs);
  std::string port(const std::string& name, const Ints& dims) const;
  std::string next_name() { return std::to_string(names_++); }

  bool in_halves_;
  int names_ = 0;
  std::string graph_;
};

}  // namespace penstock::bench
