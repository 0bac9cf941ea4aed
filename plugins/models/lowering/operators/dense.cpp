#include "plugins/models/lowering/operators/dense.hpp"

#include <algorithm>

namespace penstock::lowering {
namespace {

constexpr std::int64_t kFewChannels = 16;
constexpr std::int64_t kEnoughInputs = 32;
constexpr std::int64_t kEnoughOutputs = 64;

View widened(View view, int pixels) {
  view.dims[1] *= pixels;
  view.dims[3] /= pixels;
  view.steps[3] *= pixels;
  return view;
}

}  // namespace

void Dense::widen_pixels() {
  const std::int64_t inputs = from.dims[1];
  const std::int64_t outputs = to.dims[1];
  int pixels = 1;
  while (pixels * x.stride * inputs < kEnoughInputs || pixels * outputs < kEnoughOutputs)
    pixels *= 2;
  if (inputs > kFewChannels || x.size == 1 || x.dilation > 1 || from.steps[3] != inputs ||
      to.steps[3] != outputs || x.from_length != x.to_length * x.stride ||
      x.to_length % pixels != 0 || x.to_length == pixels) {
    return;
  }
  const int span = pixels * x.stride;
  const int before = kernels::divide_up(x.pad_before, span);
  const int first_tap = before * span - x.pad_before;
  const int size = std::max((first_tap + (pixels - 1) * x.stride + x.size - 1) / span, before) + 1;

  const std::int64_t row = x.size * inputs;
  const std::int64_t wide_row = std::int64_t{size} * span * inputs;
  const std::int64_t rows = std::ssize(weights) / row;
  std::vector<float> wide(pixels * rows * wide_row);
  std::vector<float> wide_biases;
  for (int pixel = 0; pixel < pixels; ++pixel) {
    for (std::int64_t k = 0; k < rows; ++k) {
      const std::int64_t start = (first_tap + pixel * x.stride) * inputs;
      std::copy_n(&weights[k * row], row, &wide[(pixel * rows + k) * wide_row + start]);
    }
    wide_biases.insert(wide_biases.end(), biases.begin(), biases.end());
  }
  const int length = x.to_length / pixels;
  *this = {widened(from, span),
           widened(to, pixels),
           {.size = size,
            .pad_before = before,
            .pad_after = size - 1 - before,
            .from_length = length,
            .to_length = length},
           std::move(wide),
           std::move(wide_biases)};
}

}  // namespace penstock::lowering
