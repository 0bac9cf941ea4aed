#pragma once

#include <cstddef>
#include <variant>
#include <vector>

#include "kernels/network/network.hpp"
#include "plugins/models/lowering/view.hpp"

// What a model is lowered to: steps on views of buffers, for one group of rows. Nothing here knows
// ONNX, a device or a size of batch.

namespace penstock::lowering {

/// cuDNN's fused kernels take channels in multiples of this.
inline constexpr std::int64_t kChannelMultiple = kernels::kRun;

constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

/// Lines of numbers. With channels last, a line is a pixel.
struct Buffer {
  enum class Role : std::uint8_t { scratch, constant, input, output };

  std::int64_t elements() const { return lines * width; }
  std::size_t number_bytes() const { return is_half ? 2 : 4; }

  Role role = Role::scratch;
  bool is_half = false;
  std::int64_t lines = 1;
  std::int64_t width = 1;
  /// If not 0: each line has only so many numbers, and finite padding after them.
  std::int64_t padded_from = 0;
  /// A convolution reads or writes it. cuDNN is fifty times slower if other lines come between its
  /// images.
  bool keeps_lines = false;
  /// Bytes into the constants or a group's scratch, or the number of the output.
  std::size_t place = 0;
};

struct Map {
  std::vector<kernels::Term> terms;
  bool pads = false;
  /// If this is an axis, the last `picked` operands are tables for the first as many.
  int pick_axis = -1;
  int picked = 0;
};

/// Each has the kernel's arguments with no arrays yet. They are `to`, and `from` in the order of
/// their members; those of windows and convolutions are [image, channel, y, x].
struct Step {
  View to;
  std::vector<View> from;
  /// A line lies along the views' last axis.
  std::variant<Map, kernels::WindowArgs, kernels::LineArgs, kernels::ProductArgs,
               kernels::ConvolveArgs>
      what;
};

struct Network {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<std::byte> constants;
  std::size_t scratch_bytes = 0;  ///< For each group.
};

/// Spares the copies into a join of whole lines, where its readers can do without it.
void read_joins_by_level(Network& network);

/// Drops the steps that no output needs, and gives each buffer of the scratch a place that it
/// shares only with those that are in use at other times.
void plan_memory(Network& network);

/// Its constants, with the f32 weights of convolutions rounded to TF32. Tensor cores cut the last
/// bits off instead, which shrinks every layer's sums, and that adds up through a deep model.
std::vector<std::byte> constants_for_tf32(const Network& network);

/// Where a network's buffers are, on some device.
struct Placing {
  struct Output {
    std::byte* data = nullptr;
    std::int64_t group_floats = 0;
  };

  kernels::Groups groups;
  const std::byte* constants = nullptr;
  std::byte* scratch = nullptr;  ///< With room for `groups.most`.
  const std::byte* input = nullptr;
  std::vector<Output> outputs;
};

using Call = std::variant<kernels::MapArgs, kernels::WindowArgs, kernels::LineArgs,
                          kernels::ProductArgs, kernels::ConvolveArgs>;

/// A kernel's arguments for each step.
std::vector<Call> calls_of(const Network& network, const Placing& placing);

}  // namespace penstock::lowering
