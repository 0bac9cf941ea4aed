#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "pipeline/api/log.hpp"

// What all the code for models speaks of.

namespace penstock {

/// A model or its library cannot be loaded, or fails.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A tensor's sizes. One that the model leaves free is negative.
using Dims = std::vector<std::int64_t>;

inline std::int64_t count_of(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies<>());
}

/// Such as `[?, 3, 640, 640]`.
inline std::string describe(const Dims& dims) {
  std::string text;
  for (const std::int64_t size : dims) {
    text += concat(text.empty() ? "" : ", ", size < 0 ? "?" : std::to_string(size));
  }
  return concat('[', text, ']');
}

}  // namespace penstock
