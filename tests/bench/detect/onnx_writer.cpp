#include "tests/bench/detect/onnx_writer.hpp"

#include <opencv2/core.hpp>

// The numbers of the fields are those of onnx.proto.

namespace penstock::bench {
namespace {

constexpr int kFloat = 1;
constexpr int kInt64 = 7;
constexpr int kHalf = 10;

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field(int number, std::int64_t value) {
  return varint(number << 3) + varint(value);
}

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

template <class T>
std::string fields(int number, const std::vector<T>& values) {
  std::string bytes;
  for (const T& value : values) bytes += field(number, value);
  return bytes;
}

}  // namespace

std::string OnnxWriter::port(const std::string& name, const Ints& dims) const {
  std::string shape = field(1, field(2, "batch"));
  for (const std::int64_t size : dims) shape += field(1, field(1, size));
  const std::string tensor = field(1, in_halves_ ? kHalf : kFloat) + field(2, shape);
  return field(1, name) + field(2, field(1, tensor));
}

std::string OnnxWriter::input(const Ints& dims) {
  std::string name = next_name();
  graph_ += field(11, port(name, dims));
  return name;
}

std::string OnnxWriter::constant(int type, const Ints& dims, std::span<const std::byte> bytes) {
  std::string name = next_name();
  const std::string raw(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  graph_ += field(5, fields(1, dims) + field(2, type) + field(8, name) + field(9, raw));
  return name;
}

std::string OnnxWriter::numbers(const Ints& dims, std::span<const float> values) {
  if (!in_halves_) return constant(kFloat, dims, std::as_bytes(values));
  const std::vector<cv::float16_t> halves(values.begin(), values.end());
  return constant(kHalf, dims, std::as_bytes(std::span(halves)));
}

std::string OnnxWriter::floats(const std::vector<float>& values) {
  return constant(kFloat, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

std::string OnnxWriter::ints(const Ints& values) {
  return constant(kInt64, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

std::vector<std::string> OnnxWriter::add_node(const std::string& type,
                                              const std::vector<std::string>& inputs,
                                              const Attributes& attributes, std::size_t outputs) {
  std::vector<std::string> names(outputs);
  for (std::string& name : names) name = next_name();
  std::string node = fields(1, inputs) + fields(2, names) + field(4, type);
  for (const auto& [name, value] : attributes) {
    const auto* list = std::get_if<Ints>(&value);
    node += field(5, field(1, name) + (list ? fields(8, *list) + field(20, 7)
                                            : field(3, std::get<0>(value)) + field(20, 2)));
  }
  graph_ += field(1, node);
  return names;
}

std::string OnnxWriter::node(const std::string& type, const std::vector<std::string>& inputs,
                             const Attributes& attributes) {
  return add_node(type, inputs, attributes, 1).front();
}

std::vector<std::string> OnnxWriter::split(const std::string& input, const Ints& sizes) {
  return add_node("Split", {input, ints(sizes)}, {{"axis", 1}}, sizes.size());
}

std::string OnnxWriter::finish(const std::string& output, const Ints& dims) const {
  constexpr int kFormatVersion = 8;
  constexpr int kOperatorSet = 17;
  return field(1, kFormatVersion) + field(8, field(2, kOperatorSet)) +
         field(7, graph_ + field(2, "made up") + field(12, port(output, dims)));
}

}  // namespace penstock::bench
