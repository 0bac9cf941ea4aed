// Pooling, and what it has in common with convolutions.

#include <algorithm>

#include "plugins/models/lowering/operators/operators.hpp"

namespace penstock::lowering {
namespace {

using kernels::Slide;
using Kind = kernels::WindowArgs::Kind;

/// A larger window is taken one side after the other.
constexpr int kMostTaps = 25;

View pooled(Builder& builder, const View& from, Kind kind, const Slide& y, const Slide& x) {
  View to = builder.add_pixels({from.dims[0], from.dims[1], y.to_length, x.to_length},
                               builder.buffer_of(from).is_half);
  builder.emit({to,
                {from},
                kernels::WindowArgs{.kind = kind,
                                    .images = static_cast<int>(from.dims[0]),
                                    .channels = static_cast<int>(from.dims[1]),
                                    .x = x,
                                    .y = y,
                                    .pads = true}});
  return to;
}

void lower_pool(Lowerer& lowerer, const Node& node) {
  const Dims dims = lowerer.input(node, 0).dims;
  View view = channels_last(lowerer, node);
  auto [y, x] = slides_of(node, dims, node.get("kernel_shape", Dims()));
  const Kind kind = node.type == "MaxPool"                      ? Kind::max
                    : node.integer("count_include_pad", 0) == 0 ? Kind::mean
                                                                : Kind::mean_with_padding;
  if (y.size > 1 && y.size * x.size > kMostTaps) {
    view = pooled(lowerer.builder, view, kind, y, Slide::still(x.from_length));
    y = Slide::still(y.to_length);
  }
  view = pooled(lowerer.builder, view, kind, y, x);
  lowerer.set(node, dims.size() == 3 ? view.without(2) : view);
}

}  // namespace

Dims as_pictures(Dims dims) {
  require(dims.size() == 3 || dims.size() == 4, "over other than one or two axes");
  if (dims.size() == 3) dims.insert(dims.begin() + 2, 1);
  return dims;
}

View channels_last(Lowerer& lowerer, const Node& node) {
  const Value& value = lowerer.input(node, 0);
  require(is_real(value.type), "on integers");
  const Dims dims = as_pictures(value.dims);
  if (value.view && (dims[1] == 1 || value.view->steps[1] == 1)) return *value.view->reshaped(dims);
  return lowerer.convolvable(node.inputs[0], dims).sliced(1, 0, dims[1]);
}

std::array<kernels::Slide, 2> slides_of(const Node& node, const Dims& dims, const Dims& sizes) {
  const std::size_t sides = dims.size() - 2;
  const Dims strides = node.get("strides", Dims(sides, 1));
  const Dims dilations = node.get("dilations", Dims(sides, 1));
  const std::string padding = node.text("auto_pad", "NOTSET");
  const Dims pads =
      padding == "NOTSET" || padding.empty() ? node.get("pads", Dims(2 * sides)) : Dims(2 * sides);
  std::array<kernels::Slide, 2> slides;
  for (std::size_t side = 0; side < sides; ++side) {
    const auto narrow = [](std::int64_t number) { return static_cast<int>(number); };
    kernels::Slide& slide = slides[side + 2 - sides] = {
        narrow(sizes.at(side)), narrow(strides.at(side)),      narrow(dilations.at(side)),
        narrow(pads.at(side)),  narrow(pads.at(side + sides)), narrow(dims[side + 2])};
    const int reach = (slide.size - 1) * slide.dilation + 1;
    if (padding.starts_with("SAME")) {
      // There ONNX Runtime pools otherwise than the standard says.
      require(node.type == "Conv" || (slide.dilation == 1 && slide.stride <= slide.size),
              "with such padding");
      const int last = (slide.from_length - 1) / slide.stride * slide.stride;
      const int total = std::max(last + reach - slide.from_length, 0);
      slide.pad_before = (total + (padding == "SAME_LOWER" ? 1 : 0)) / 2;
      slide.pad_after = total - slide.pad_before;
    }
    const int room = slide.pad_before + slide.from_length + slide.pad_after - reach;
    require(room >= 0, "that is larger than its input");
    slide.to_length = room / slide.stride + 1;
    // One window more, if that starts within the picture.
    if (node.integer("ceil_mode", 0) == 1 && room % slide.stride != 0 &&
        slide.to_length * slide.stride < slide.pad_before + slide.from_length) {
      ++slide.to_length;
    }
  }
  return slides;
}

void add_pooling(Operators& all) {
  all["AveragePool"] = all["MaxPool"] = lower_pool;
}

}  // namespace penstock::lowering
