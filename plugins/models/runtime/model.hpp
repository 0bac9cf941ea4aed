#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/infer/tensors.hpp"
#include "plugins/models/onnx/constant.hpp"

struct OrtSessionOptions;

namespace penstock {

/// A session of ONNX Runtime. Whatever fails throws `ModelError`.
class Model {
 public:
  struct Port {
    std::string name;
    kernels::Number number = kernels::Number::f32;
    Dims dims;
    std::vector<std::string> dim_names;  ///< Only a free size may have one.
    bool is_of_numbers = false;          ///< If not, it has only its name.
  };

  /// A tensor in the caller's memory.
  struct Bound {
    std::byte* data = nullptr;
    Dims dims;
  };

  struct Output {
    std::shared_ptr<void> owner;
    const std::byte* data = nullptr;
    Dims dims;
  };

  /// `bytes` are an ONNX file's. With one thread, a run stays on its caller's. Unless `adjust` adds
  /// a provider, it is the CPU's.
  Model(const std::string& bytes, int threads,
        const std::function<void(OrtSessionOptions*)>& adjust = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  /// Those that are tensors of numbers.
  const std::vector<Port>& outputs() const { return outputs_; }

  /// For one input on the host. Any number of threads may call it at once. It gives a tensor for
  /// each of `outputs`.
  std::vector<Output> run(std::byte* input, const Dims& dims) const;
  /// On tensors that are on that GPU, or on the host. Unless it `waits` for the GPU, the library
  /// keeps the pinned memory of each run until one that does, and aborts the process if there is
  /// none.
  void run(std::span<const Bound> inputs, std::span<const Bound> outputs, std::optional<int> gpu,
           bool waits) const;

 private:
  struct Session;

  std::shared_ptr<Session> session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// The outputs of a model that has no input. Throws `ModelError`, also if one is of another type.
std::vector<Constant> evaluate(const std::string& bytes);

}  // namespace penstock
