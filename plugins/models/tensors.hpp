#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <span>
#include <string>

#include "kernels/detect/scores.hpp"
#include "pipeline/api/param.hpp"
#include "pipeline/api/shape.hpp"

// What the stages that give and read tensors have in common.

namespace penstock {

inline std::size_t elements_of(const Tensor& tensor) {
  return std::accumulate(tensor.dims.begin(), tensor.dims.end(), std::size_t{1},
                         std::multiplies<>());
}

/// Whether at most one of its sizes is above 1.
inline bool is_list(const Tensor& tensor) {
  return std::ranges::count_if(tensor.dims, [](std::uint32_t size) { return size > 1; }) <= 1;
}

/// From one row of a model's outputs to the next.
inline std::size_t row_bytes_of(std::span<const Tensor> tensors) {
  return tensors.back().offset_bytes + elements_of(tensors.back()) * sizeof(float);
}

inline Param activation_param(const std::string& help) {
  return Param::choice("activation", help, {"auto", "none", "sigmoid", "softmax"}).preset("auto");
}

inline kernels::Activation activation_of(const Setting& params) {
  using enum kernels::Activation;
  const std::string& name = params["activation"].text();
  if (name == "auto") return automatic;
  return name == "none" ? none : name == "sigmoid" ? sigmoid : softmax;
}

}  // namespace penstock
