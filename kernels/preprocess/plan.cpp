#include <algorithm>
#include <cmath>

#include "kernels/preprocess/preprocess.hpp"
#include "kernels/preprocess/taps.hpp"

namespace penstock::kernels {
namespace {

using Mix = std::array<float, 4>;

/// The mix that gives 0 for the levels of `black`. Its offset comes from the rounded factors, so
/// that neutral chroma adds nothing and greys stay grey.
Mix exact_mix(const std::array<double, 3>& factors, const std::array<int, 3>& black = {}) {
  constexpr float kStep = 1.0F / PreprocessPlan::kMixOne;
  Mix mix{0, 0, 0, kStep / 2};
  for (int i = 0; i < 3; ++i) {
    mix[i] = static_cast<float>(std::round(factors[i] / kStep)) * kStep;
    mix[3] -= mix[i] * static_cast<float>(black[i]);
  }
  return mix;
}

/// Red, green, blue and grey from a frame's components.
std::array<Mix, 4> mixes_of(const PixelEncoding& encoding) {
  const Mix first = exact_mix({1, 0, 0});
  if (encoding.model == ColorModel::gray) return {first, first, first, first};
  if (encoding.model == ColorModel::rgb) {
    const Picture rgb{.channels = 3};
    return {first, exact_mix({0, 1, 0}), exact_mix({0, 0, 1}),
            exact_mix({rgb.grey_share(0), rgb.grey_share(1), rgb.grey_share(2)})};
  }
  const double luma = encoding.full_range ? 1 : 255.0 / 219;
  const double chroma = encoding.full_range ? 1 : 255.0 / 224;
  const auto with = [&](double u, double v) {
    return exact_mix({luma, u * chroma, v * chroma}, {encoding.full_range ? 0 : 16, 128, 128});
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

}  // namespace

PreprocessPlan plan_preprocess(const PixelEncoding& encoding, const Placement& placement,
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
  std::vector<Tap> all(tap_count(picture));
  for (int place = 0; place < std::ssize(all); ++place) all[place] = tap_at(plan, picture, place);
  return all;
}

}  // namespace penstock::kernels
