#include <algorithm>
#include <cmath>

#include "kernels/preprocess/preprocess.hpp"

namespace penstock::kernels {
namespace {

using Mix = std::array<float, 4>;

/// Red, green, blue and grey from a frame's components.
std::array<Mix, 4> mixes_of(const Encoding& encoding) {
  if (encoding.model == ColorModel::gray) return {{{1}, {1}, {1}, {1}}};
  if (encoding.model == ColorModel::rgb) {
    const Picture rgb{.channels = 3};
    return {{{1}, {0, 1}, {0, 0, 1}, {rgb.grey_share(0), rgb.grey_share(1), rgb.grey_share(2)}}};
  }
  const double luma = encoding.full_range ? 1 : 255.0 / 219;
  const double chroma = encoding.full_range ? 1 : 255.0 / 224;
  const double black = encoding.full_range ? 0 : 16;
  const auto with = [&](double u, double v) {
    return Mix{static_cast<float>(luma), static_cast<float>(u * chroma),
               static_cast<float>(v * chroma),
               static_cast<float>(-black * luma - 128 * (u + v) * chroma)};
  };
  const double red = 2 * (1 - encoding.red_share);
  const double blue = 2 * (1 - encoding.blue_share);
  const double green_share = 1 - encoding.red_share - encoding.blue_share;
  return {with(0, red),
          with(-blue * encoding.blue_share / green_share, -red * encoding.red_share / green_share),
          with(blue, 0), with(0, 0)};
}

/// The chroma samples that cover these luma samples.
Rect halved(const Rect& luma) {
  return {luma.x / 2, luma.y / 2, divide_up(luma.x + luma.width, 2) - luma.x / 2,
          divide_up(luma.y + luma.height, 2) - luma.y / 2};
}

Resampling resampling_of(const Rect& crop, const Placement& placement) {
  const Rect& target = placement.target;
  const int width = placement.turn.transpose ? target.height : target.width;
  const int height = placement.turn.transpose ? target.width : target.height;
  // OpenCV averages by area only if neither side grows, and otherwise has linear taps of another
  // kind. It also averages for a linear resize to half.
  const bool averages = placement.by_area ? width <= crop.width && height <= crop.height
                                          : 2 * width == crop.width && 2 * height == crop.height;
  if (!averages) return {crop, 0};
  return {crop, static_cast<float>(1.0 * width * height / crop.width / crop.height / Tap::kAreaOne /
                                   Tap::kAreaOne)};
}

/// One side of a crop as stored, and its length once resized.
struct Axis {
  int start;
  int length;
  int resized;
  bool flipped;
  bool is_vertical;

  Tap tap(int first, int last, double first_weight, double last_weight) const {
    const auto place = [&](int at) {
      return static_cast<std::uint16_t>(start + std::clamp(at, 0, length - 1));
    };
    const auto weight = static_cast<std::uint16_t>(std::lrint(last_weight));
    // What has no weight need not be fetched.
    return {place(first), place(weight == 0 && last == first + 1 ? first : last),
            static_cast<std::uint16_t>(std::lrint(first_weight)), weight};
  }
};

Tap area_tap(const Axis& axis, int index) {
  const int from = index * axis.length;  // In units of 1 / resized.
  const int to = from + axis.length;
  const int first = from / axis.resized;
  const int last = (to - 1) / axis.resized;
  const double unit = 1.0 * Tap::kAreaOne / axis.resized;
  return axis.tap(first, last, unit * ((first + 1) * axis.resized - from),
                  last == first ? 0 : unit * (to - last * axis.resized));
}

/// Rounds where OpenCV does, so that the twins agree to the bit.
Tap linear_tap(const Axis& axis, int index, bool by_area) {
  const double growth = 1.0 * axis.resized / axis.length;
  const double scale = 1 / growth;
  const auto centre = static_cast<float>((index + 0.5) * scale - 0.5);
  const int first = static_cast<int>(std::floor(by_area ? index * scale : centre));
  float share = centre - static_cast<float>(first);
  if (by_area) {
    share = std::max(0.0F, static_cast<float>(index + 1 - (first + 1) * growth));
    share -= std::floor(share);
  }
  if (!axis.is_vertical && (first < 0 || first >= axis.length - 1)) share = 0;
  return axis.tap(first, first + 1, (1 - share) * Tap::kLinearOne, share * Tap::kLinearOne);
}

}  // namespace

PreprocessPlan plan_preprocess(const Encoding& encoding, const Placement& placement,
                               const Picture& picture) {
  const bool is_yuv = encoding.model == ColorModel::yuv420;
  const bool is_grey = picture.channels == 1;
  const auto [red, green, blue, grey] = mixes_of(encoding);
  PreprocessPlan plan{
      .placement = placement,
      .resampling = {resampling_of(placement.crop, placement),
                     resampling_of(is_yuv ? halved(placement.crop) : placement.crop, placement)},
      .components = encoding.components,
      .components_read = encoding.model == ColorModel::gray || (is_yuv && is_grey) ? 1 : 3,
      .mix = {is_grey ? grey : red, green, blue}};
  if (picture.blue_first) std::swap(plan.mix[0], plan.mix[2]);
  constexpr std::array<Component, 3> kNv12{{{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}};
  plan.is_linear_nv12 = plan.components == kNv12 && plan.components_read == 3 &&
                        !placement.turn.transpose && plan.resampling[0].area_scale == 0 &&
                        plan.resampling[1].area_scale == 0;
  return plan;
}

std::vector<Tap> plan_taps(const PreprocessPlan& plan, const Picture& picture) {
  const Turn& turn = plan.placement.turn;
  const Rect& target = plan.placement.target;
  std::vector<Tap> taps;
  for (const Resampling& resampling : plan.resampling) {
    const auto add = [&](bool is_vertical, int side, int start, int resized) {
      const Rect& crop = resampling.crop;
      const Axis axis = is_vertical ? Axis{crop.y, crop.height, resized, turn.flip_y, true}
                                    : Axis{crop.x, crop.width, resized, turn.flip_x, false};
      for (int at = 0; at < side; ++at) {
        // Padding repeats the nearest tap, so that any tap may be read through.
        const int upright = std::clamp(at - start, 0, resized - 1);
        const int index = axis.flipped ? resized - 1 - upright : upright;
        taps.push_back(resampling.area_scale > 0 ? area_tap(axis, index)
                                                 : linear_tap(axis, index, plan.placement.by_area));
      }
    };
    add(turn.transpose, picture.width, target.x, target.width);
    add(!turn.transpose, picture.height, target.y, target.height);
  }
  return taps;
}

}  // namespace penstock::kernels
