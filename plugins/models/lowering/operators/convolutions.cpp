#include "plugins/models/lowering/operators/layer.hpp"

namespace penstock::lowering {
namespace {

std::vector<float> biases_of(Lowerer& lowerer, const Node& node) {
  return node.has(2) ? lowerer.constant(node, 2).floats() : std::vector<float>();
}

void lower_conv(Lowerer& lowerer, const Node& node) {
  const Dims given = lowerer.input(node, 0).dims;
  const Dims pictures = as_pictures(given);
  const Constant& weights = lowerer.constant(node, 1);
  const auto slides = slides_of(node, given, {weights.dims.begin() + 2, weights.dims.end()});
  Dims dims{given[0], weights.dims[0], slides[0].to_length, slides[1].to_length};
  if (given.size() == 3) dims.erase(dims.begin() + 2);
  Layer layer(lowerer, node, weights.floats(), biases_of(lowerer, node), dims, 1);
  const std::int64_t groups = node.integer("group", 1);
  // With anything fused, cuDNN takes ten times as long for these as our own kernel.
  if (groups > 1 && groups == given[1] && groups == dims[1]) {
    return layer.convolve_within_channels(channels_last(lowerer, node), slides);
  }
  layer.convolve(lowerer.convolvable(node.inputs[0], pictures), given[1], groups, slides);
}

/// Where its windows do not overlap, each of their places is a convolution of one pixel.
void lower_conv_transpose(Lowerer& lowerer, const Node& node) {
  const Dims given = lowerer.input(node, 0).dims;
  const Constant& weights = lowerer.constant(node, 1);
  const Dims sizes(weights.dims.begin() + 2, weights.dims.end());
  require(given.size() == 4 && node.get("strides", Dims(2, 1)) == sizes &&
              node.get("pads", Dims(4)) == Dims(4) && node.integer("group", 1) == 1 &&
              node.get("output_padding", Dims(2)) == Dims(2) &&
              node.get("dilations", Dims(2, 1)) == Dims(2, 1) &&
              !node.attributes.contains("output_shape"),
          "whose windows overlap or are padded");
  Builder& builder = lowerer.builder;
  const bool is_half = lowerer.in_halves();
  const View from = lowerer.convolvable(node.inputs[0], given);
  const std::int64_t taps = count_of(sizes);
  const std::int64_t outputs = weights.dims[1];
  const View spread = builder.add_pixels({given[0], taps * outputs, given[2], given[3]}, is_half);
  const View padded = builder.convolvable(spread, is_half).value();

  const std::vector<float> numbers = weights.floats();
  std::vector<float> turned(padded.dims[1] * from.dims[1]);
  for (std::int64_t at = 0; at < std::ssize(numbers); ++at) {
    const std::int64_t channel = at % taps * outputs + at / taps % outputs;
    turned[channel * from.dims[1] + at / taps / outputs] = numbers[at];
  }
  std::vector<float> biases = biases_of(lowerer, node);
  biases.resize(padded.dims[1]);
  for (std::int64_t at = outputs; at < taps * outputs; ++at) biases[at] = biases[at - outputs];
  builder.emit(
      {padded,
       {from, builder.add_constant(turned, is_half), builder.add_constant(biases, is_half)},
       kernels::ConvolveArgs{.images = static_cast<int>(given[0]),
                             .from_channels = static_cast<int>(from.dims[1]),
                             .to_channels = static_cast<int>(padded.dims[1]),
                             .x = kernels::Slide::still(given[3]),
                             .y = kernels::Slide::still(given[2])}});
  const View woven = spread.reshaped({given[0], sizes[0], sizes[1], outputs, given[2], given[3]})
                         ->transposed({0, 3, 4, 1, 5, 2});
  const View to = builder.add({given[0], outputs, given[2] * sizes[0], given[3] * sizes[1]},
                              kChannelsLast, is_half);
  builder.write({{woven}}, *to.reshaped(woven.dims));
  lowerer.set(node, to);
}

}  // namespace

void add_convolutions(Operators& all) {
  all["Conv"] = lower_conv;
  all["ConvTranspose"] = lower_conv_transpose;
}

}  // namespace penstock::lowering
