#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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

/// It does not own `data`.
ort::Owned<ort::Value> tensor_at(std::byte* data, const ort::MemoryInfo& memory,
                                 kernels::Number number, const Dims& dims);

/// An ONNX file, ready to run. Whatever fails throws `ort::Error`.
class Model {
 public:
  struct Port {
    std::string name;
    kernels::Number number = kernels::Number::f32;
    Dims dims;
    std::vector<std::string> dim_names;  ///< Only a free size may have one.
  };

  struct Output {
    ort::Owned<ort::Value> owner;
    const std::byte* data = nullptr;
    Dims dims;
  };

  /// With one thread, a run stays on its caller's. Unless `adjust` adds a provider, it is the
  /// CPU's.
  Model(const std::string& path, int threads,
        const std::function<void(ort::SessionOptions*)>& adjust = {});

  const Port& input() const { return input_; }
  /// Those that are tensors of numbers.
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Empty if there is none under `key`.
  std::string metadata(const char* key) const;

  /// Any number of threads may call it at once. It gives a tensor for each of `outputs`.
  std::vector<Output> run(std::byte* input, const Dims& dims) const;
  /// Fills a tensor for each of `outputs`. It makes those that are null, for the caller to release.
  void run(const ort::Value& input, std::span<ort::Value*> outputs,
           const ort::RunOptions* options) const;

 private:
  void read_ports();

  ort::Owned<ort::MemoryInfo> memory_;
  ort::Owned<ort::Session> session_;
  Port input_;
  std::vector<Port> outputs_;
};

}  // namespace penstock
