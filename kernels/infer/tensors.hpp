#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/signal/samples.hpp"

// Numbers on their way into a model and out of it. These have no CUDA twins.

namespace penstock::kernels {

enum class Number : std::uint8_t { u8, i8, i32, i64, f16, f32, f64 };

constexpr std::size_t number_bytes(Number number) {
  constexpr std::size_t kBytes[] = {1, 1, 4, 8, 2, 4, 8};
  return kBytes[static_cast<int>(number)];
}

void to_floats_cpu(Number number, const std::byte* from, int count, float* to);

/// One row of a model's input. A plane is a real channel, or the I or the Q of a complex one.
struct SampleTensor {
  int planes = 1;
  int length = 0;
  bool planar = true;           ///< Else each instant's planes lie side by side.
  Number number = Number::f32;  ///< Or `f16`.
};

/// Fills the tensor at `to` from the item's channels, starting at `first_channel`. Zeros follow
/// the samples of a short block.
void samples_to_tensor_cpu(const BlockEntry& item, int first_channel, const SampleTensor& tensor,
                           std::byte* to);

}  // namespace penstock::kernels
