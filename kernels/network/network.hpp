#pragma once

#include "kernels/network/array.hpp"

namespace penstock::kernels {

/// Each changes a number, and the first few by a second one.
enum class Op : std::uint8_t {
  add,
  subtract,
  subtract_from,
  multiply,
  divide,
  divide_into,
  power,
  min,
  max,
  leak,  ///< Multiplies what is below 0.
  elu,
  greater,
  less,
  equal,
  select,  ///< Takes the term's operand where the number is not 0, and else the next operand.
  is_nan,
  square,
  abs,
  floor,
  sqrt,
  exp,
  log,
  erf,
  tanh,
  sigmoid,
  silu,
  gelu,
  hard_swish,
  softplus,
  mish,
};

struct Term {
  Op op = Op::add;
  float number = 0;
  int operand = -1;  ///< If it is not negative, that array stands for `number`.
};

/// Terms with no operands.
struct Activations {
  int count = 0;
  std::array<Term, 2> terms{};
};

/// Copies, converts, rearranges and does arithmetic: each number of the first array goes through
/// the terms in turn.
struct MapArgs {
  static constexpr int kMaxOperands = 4;
  static constexpr int kMaxTerms = 8;

  Groups groups;
  /// Along `run_axis` it counts runs, but the arrays' steps are still from one number to the next.
  Extent extent;
  int run_axis = 0;
  int run_axis_length = 1;
  bool pads = false;  ///< Zeros fill the last run.
  Array to;
  std::array<Array, kMaxOperands> from{};
  int term_count = 0;
  std::array<Term, kMaxTerms> terms{};
  /// If set, that operand's place along `pick_axis` is looked up here.
  std::array<const float*, kMaxOperands> picks{};
  int pick_axis = -1;
};

void map_cpu(const MapArgs& args);
void map_cuda(const MapArgs& args, CUstream_st* stream);

/// Along one side of a picture.
struct Slide {
  /// It takes each place as it is.
  static Slide still(std::int64_t length) {
    return {.from_length = static_cast<int>(length), .to_length = static_cast<int>(length)};
  }

  int size = 1;
  int stride = 1;
  int dilation = 1;
  int pad_before = 0;
  int pad_after = 0;
  int from_length = 1;
  int to_length = 1;
};

/// Pooling, and convolution within each channel. The arrays' axes are channel, whose step is 1, x,
/// y and image.
struct WindowArgs {
  enum class Kind : std::uint8_t { max, mean, mean_with_padding, weighted };

  Groups groups;
  Kind kind = Kind::max;
  int images = 1;
  int channels = 1;
  Slide x;
  Slide y;
  Array from;
  Array to;
  bool pads = false;  ///< Zeros fill the last run of channels.
  // For `weighted`.
  Array weights;
  Array biases;
  Activations activation;
};

void window_cpu(const WindowArgs& args);
void window_cuda(const WindowArgs& args, CUstream_st* stream);

/// Work on whole lines, each of which starts at a place of `extent`.
struct LineArgs {
  enum class Kind : std::uint8_t {
    // These give one number.
    sum,
    mean,
    max,
    min,
    expectation,  ///< The softmax times `weights`, summed.
    // These give a line.
    softmax,
    standardize,  ///< Less the mean, over the root of the variance and `epsilon`.
  };

  Groups groups;
  Kind kind = Kind::sum;
  Extent extent;
  int length = 1;
  Array from;
  Array to;
  int from_step = 1;
  int to_step = 1;
  Array weights;
  float epsilon = 0;
};

void line_cpu(const LineArgs& args);
void line_cuda(const LineArgs& args, CUstream_st* stream);

/// A product of two matrices for each place of `extent`. The arrays' last two steps are from row to
/// row and from column to column.
struct ProductArgs {
  static constexpr int kRowAxis = kMaxAxes - 2;
  static constexpr int kColumnAxis = kMaxAxes - 1;

  Groups groups;
  Extent extent;
  int rows = 1;
  int columns = 1;
  int depth = 1;
  Array left;
  Array right;
  Array to;
};

void product_cpu(const ProductArgs& args);
void product_cuda(const ProductArgs& args, CUstream_st* stream);

/// A dense convolution and what follows it. Axes are as for a window, and the images of all groups
/// follow one another at one step. The weights are dense, by output channel, y, x and input
/// channel.
struct ConvolveArgs {
  Groups groups;
  int images = 1;
  int from_channels = 1;
  int to_channels = 1;
  Slide x;
  Slide y;
  Array from;
  Array to;
  Array weights;
  Array biases;
  Activations activation;
  Array residual;  ///< If it has data, it is added.
  bool adds_before_activation = false;
};

/// Its twin is cuDNN.
void convolve_cpu(const ConvolveArgs& args);

}  // namespace penstock::kernels
