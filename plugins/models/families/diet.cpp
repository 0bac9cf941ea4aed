#include "plugins/models/families/diet.hpp"

#include <cmath>

#include "plugins/models/feed.hpp"

namespace penstock {
namespace {

bool pads(Fitting fit) {
  return fit == Fitting::letterbox || fit == Fitting::corner;
}

std::string written(const std::array<double, 3>& values, std::uint32_t channels) {
  if (channels == 1 || (values[0] == values[1] && values[1] == values[2])) return concat(values[0]);
  return concat('[', values[0], ", ", values[1], ", ", values[2], ']');
}

}  // namespace

Diet Diet::as_taken(const OnnxFile::Input& input) const {
  Diet taken = *this;
  if (input.type == OnnxType::u8) {
    taken.scale = 1;
    taken.mean = {0, 0, 0};
    taken.deviation = {1, 1, 1};
  }
  const std::optional<Layout> layout = layout_of(input.dims, Layout::nchw);
  if (layout && input.dims[layout == Layout::nchw ? 1 : 3] == 1) taken.color = Color::gray;
  return taken;
}

Setting Diet::stage_for(const OnnxFile::Input& input) const {
  const bool planar = layout_of(input.dims, Layout::nchw) == Layout::nchw;
  const auto side = [&](std::size_t axis, std::int64_t otherwise) {
    const std::int64_t declared = input.dims.at(planar ? axis + 1 : axis);
    return declared > 0 ? declared : otherwise;
  };
  const auto by_channel = [&](const std::array<double, 3>& values) {
    return Setting::List(values.begin(), values.begin() + (color == Color::gray ? 1 : 3));
  };
  const bool is_half = input.type == OnnxType::f16;
  return Setting::Table{{"type", "preprocess"},
                        {"width", side(2, width)},
                        {"height", side(1, height)},
                        {"fit", std::string(name_of(fit))},
                        {"color", std::string(name_of(color))},
                        {"dtype", input.type == OnnxType::u8 ? "u8"
                                  : is_half                  ? "f16"
                                                             : "f32"},
                        {"layout", planar ? "nchw" : "nhwc"},
                        {"scale", scale},
                        {"mean", by_channel(mean)},
                        {"std", by_channel(deviation)}};
}

std::string Diet::changes_for(const Shape& given) const {
  std::string changes;
  const auto change = [&](const auto&... parts) {
    changes += concat(changes.empty() ? "" : ", ", parts...);
  };
  // A picture that is cut is neither distorted nor padded, so it suits any model.
  if (!takes_any_fit && given.fit != Fitting::crop && pads(given.fit) != pads(fit)) {
    change("fit = \"", name_of(fit), '"');
  }
  if (given.color != color) change("color = \"", name_of(color), '"');

  bool has_levels = true;
  for (std::uint32_t channel = 0; channel < given.channels(); ++channel) {
    const double black = -mean[channel] / deviation[channel];
    const double range = 255 * scale / deviation[channel];
    // Room for numbers that were rounded, such as 0.0039 for 1/255.
    const double slack = 0.02 * std::abs(range);
    has_levels = has_levels && std::abs(given.black[channel] - black) <= slack &&
                 std::abs(given.white[channel] - black - range) <= slack;
  }
  if (!has_levels) {
    change("scale = ", scale, ", mean = ", written(mean, given.channels()),
           ", std = ", written(deviation, given.channels()));
  }
  return changes;
}

}  // namespace penstock
