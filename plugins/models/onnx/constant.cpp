#include "plugins/models/onnx/constant.hpp"

#include <cstring>
#include <map>

#include "kernels/infer/tensors.hpp"

namespace penstock {
namespace {

using kernels::Number;

const std::map<OnnxType, Number> kNumbers{
    {OnnxType::f32, Number::f32}, {OnnxType::u8, Number::u8},   {OnnxType::i8, Number::i8},
    {OnnxType::i32, Number::i32}, {OnnxType::i64, Number::i64}, {OnnxType::boolean, Number::u8},
    {OnnxType::f16, Number::f16}, {OnnxType::f64, Number::f64}};

template <class T>
std::string bytes_of(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
}

template <class T>
std::vector<std::int64_t> widened(const std::string& bytes) {
  const auto* first = reinterpret_cast<const T*>(bytes.data());
  return {first, first + bytes.size() / sizeof(T)};
}

}  // namespace

std::size_t number_bytes(OnnxType type) {
  return kNumbers.contains(type) ? number_bytes(kNumbers.at(type)) : 0;
}

Constant Constant::of(const Dims& dims, const std::vector<std::int64_t>& numbers) {
  return {OnnxType::i64, dims, bytes_of(numbers)};
}

Constant Constant::of(const Dims& dims, const std::vector<float>& numbers) {
  return {OnnxType::f32, dims, bytes_of(numbers)};
}

std::vector<float> Constant::floats() const {
  std::vector<float> numbers(count_of(dims));
  kernels::to_floats(reinterpret_cast<const std::byte*>(bytes.data()), kNumbers.at(type), numbers);
  return numbers;
}

std::vector<std::int64_t> Constant::integers() const {
  if (type == OnnxType::i64) return widened<std::int64_t>(bytes);
  if (type == OnnxType::i32) return widened<std::int32_t>(bytes);
  const std::vector<float> numbers = floats();
  return {numbers.begin(), numbers.end()};
}

}  // namespace penstock
