#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/infer/tensors.hpp"
#include "plugins/stages/infer/ort.hpp"

namespace penstock {

/// A tensor's sizes. One that the model leaves free is negative.
using Dims = std::vector<std::int64_t>;

/// Such as `[?, 3, 640, 640]`.
std::string describe(const Dims& dims);

/// An ONNX file, ready to run on the CPU. Whatever fails throws `ort::Error`.
class Model {
 public:
  struct Port {
    std::string name;
    kernels::Number number = kernels::Number::f32;
    Dims dims;
  };

  struct Output {
    ort::Owned<ort::Value> owner;
    const std::byte* data = nullptr;
    Dims dims;
  };

  /// With one thread, a run stays on its caller's.
  Model(const std::string& path, int threads);

  const Port& input() const { return input_; }
  /// Those that are tensors of numbers.
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Empty if there is none under `key`.
  std::string metadata(const char* key) const;

  /// Any number of threads may call it at once. It gives a tensor for each of `outputs`.
  std::vector<Output> run(std::span<std::byte> input, const Dims& dims) const;

 private:
  void read_ports();

  ort::Owned<ort::MemoryInfo> memory_;
  ort::Owned<ort::Session> session_;
  Port input_;
  std::vector<Port> outputs_;
};

}  // namespace penstock
