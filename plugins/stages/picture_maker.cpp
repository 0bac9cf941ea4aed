#include "plugins/stages/picture_maker.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "plugins/stages/views.hpp"
#include "plugins/turn.hpp"

namespace penstock {
namespace {

using kernels::Rect;

// In the order of their enumerations.
const std::vector<std::string> kColors{"rgb", "bgr", "gray"};
const std::vector<std::string> kFittings{"stretch", "letterbox", "crop", "corner"};
const std::vector<std::string> kDtypes{"u8", "f16", "f32"};
const std::vector<std::string> kLayouts{"nchw", "nhwc"};

template <class Enum>
Enum chosen(const Setting& choice, const std::vector<std::string>& names, Enum otherwise = {}) {
  if (!choice.is_set()) return otherwise;
  return static_cast<Enum>(std::ranges::find(names, choice.text()) - names.begin());
}

kernels::PixelEncoding encoding_of(const FrameFormat& format) {
  using kernels::ColorModel;
  const auto packed = [](std::uint8_t red, std::uint8_t green, std::uint8_t blue,
                         std::uint8_t step) {
    return kernels::PixelEncoding{ColorModel::rgb,
                                  {{{0, red, step}, {0, green, step}, {0, blue, step}}}};
  };
  const auto yuv = [&](kernels::Component u, kernels::Component v) {
    constexpr std::array<std::array<double, 2>, 3> kByMatrix{
        {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}}};
    const auto [red, blue] = kByMatrix.at(static_cast<std::size_t>(format.matrix));
    return kernels::PixelEncoding{ColorModel::yuv420, {{{}, u, v}}, red, blue, format.full_range};
  };
  switch (format.pixels) {
    case PixelFormat::nv12:
      return yuv({1, 0, 2}, {1, 1, 2});
    case PixelFormat::i420:
      return yuv({1, 0, 1}, {2, 0, 1});
    case PixelFormat::rgb:
      return packed(0, 1, 2, 3);
    case PixelFormat::bgr:
      return packed(2, 1, 0, 3);
    case PixelFormat::rgbx:
      return packed(0, 1, 2, 4);
    case PixelFormat::bgrx:
      return packed(2, 1, 0, 4);
    case PixelFormat::xrgb:
      return packed(1, 2, 3, 4);
    case PixelFormat::xbgr:
      return packed(3, 2, 1, 4);
    case PixelFormat::gray:
      break;
  }
  return {};
}

Rect as_stored(Rect upright, const FrameFormat& format) {
  const kernels::Turn turn = turn_of(format.orientation);
  Rect rect = turn.transpose ? Rect{upright.y, upright.x, upright.height, upright.width} : upright;
  if (turn.flip_x) rect.x = static_cast<int>(format.width) - rect.x - rect.width;
  if (turn.flip_y) rect.y = static_cast<int>(format.height) - rect.y - rect.height;
  return rect;
}

/// To the nearest pixels, and at least one.
Rect region_of(const std::array<double, 4>& region, const Rect& whole) {
  const auto side = [&](std::size_t axis, int length) {
    const auto edge = [&](std::size_t i) {
      return static_cast<int>(std::lround(region[i] * length));
    };
    const int from = std::min(edge(axis), length - 1);
    return std::pair(from, std::max(edge(axis + 2) - from, 1));
  };
  const auto [x, width] = side(0, whole.width);
  const auto [y, height] = side(1, whole.height);
  return {whole.x + x, whole.y + y, width, height};
}

/// The largest rectangle with the proportions of `model` in the middle of `room`.
Rect fit_into(const Rect& room, const Rect& model) {
  const double scale = std::min(1.0 * room.width / model.width, 1.0 * room.height / model.height);
  const int width = std::max(1, static_cast<int>(std::lround(model.width * scale)));
  const int height = std::max(1, static_cast<int>(std::lround(model.height * scale)));
  return {room.x + (room.width - width) / 2, room.y + (room.height - height) / 2, width, height};
}

/// The same at the top left. It is rounded down, as in the training of the models that take it.
Rect fit_into_corner(const Rect& room, const Rect& model) {
  const int width = std::clamp(model.width * room.height / model.height, 1, room.width);
  const int height = std::clamp(model.height * room.width / model.width, 1, room.height);
  return {room.x, room.y, width, height};
}

double for_channel(const Setting& params, const char* key, int channel, int channels) {
  const Setting::List& values = params[key].list();
  if (values.size() == 1) return values.front().real();
  if (std::ssize(values) == channels) return values[channel].real();
  throw SettingError(
      key, concat("has ", values.size(), " numbers, but color = \"", params["color"].text(),
                  "\" takes ", channels == 1 ? "1" : "1 or 3"));
}

/// `black` and `white` are what normalisation makes of them.
void check_fits(Dtype dtype, double black, double white) {
  const auto [low, high] = std::minmax(black, white);
  if (dtype == Dtype::u8 && (low < -0.5 || high > 255.5 || high - low < 2)) {
    throw SettingError("dtype",
                       concat("is u8, which cannot hold the values from ", low, " to ", high,
                              " that scale, mean and std give; set dtype = \"f32\""));
  }
  const double largest = std::max(-low, high);
  if (!(largest <= (dtype == Dtype::f16 ? 65504 : 1e30))) {
    throw SettingError(
        "dtype", concat("cannot hold ", largest, ", which scale, mean and std make of a pixel"));
  }
}

std::string check_region(const Setting& region) {
  const Setting::List& edges = region.list();
  const bool has_area = edges[0].real() < edges[2].real() && edges[1].real() < edges[3].real();
  return has_area ? "" : "must be [x1, y1, x2, y2] with x1 below x2 and y1 below y2";
}

std::string check_divisor(const Setting& value) {
  return value.real() > 0 ? "" : "must be above 0";
}

}  // namespace

std::vector<Param> picture_params(bool follows_reader) {
  const auto chosen_by_reader = [&](Param param, const char* otherwise) -> Param {
    if (!follows_reader) return std::move(param).preset(otherwise);
    param.help += " By default, the model's.";
    return param;
  };
  return {
      Param::integer("width", "Width of the picture in pixels.")
          .range(1, kMaxFrameSide)
          .preset(640),
      Param::integer("height", "Height of the picture in pixels.")
          .range(1, kMaxFrameSide)
          .preset(360),
      Param::choice("fit",
                    "For a frame of other proportions: distort it, pad it on both sides, cut it, "
                    "or pad it at the right or the bottom.",
                    kFittings)
          .preset("stretch")
          .per_source(),
      Param::choice("color", "The picture's channels.", kColors).preset("rgb"),
      chosen_by_reader(
          Param::choice("dtype", "Type of an element. Normalised values need f16 or f32.", kDtypes),
          "u8"),
      chosen_by_reader(
          Param::choice("layout",
                        "A plane for each channel (nchw), or channels side by side (nhwc).",
                        kLayouts),
          "nchw"),
      Param::choice("interpolation",
                    "As OpenCV's. Area averages away noise when shrinking, and is then the "
                    "default, except before most models.",
                    {"linear", "area"})
          .per_source(),
      Param::real("scale", "An element is (pixel × scale − mean) ÷ std, with pixels from 0 to 255.")
          .preset(1.0),
      Param::list("mean", "One number, or one for each channel.", Param::real("", ""))
          .range(1, 3)
          .or_single()
          .preset(Setting::List{0.0}),
      Param::list("std", "One number, or one for each channel.",
                  Param::real("", "").check(check_divisor))
          .range(1, 3)
          .or_single()
          .preset(Setting::List{1.0}),
      Param::list("region",
                  concat("The part of the ", follows_reader ? "object's box" : "upright frame",
                         " to use: [x1, y1, x2, y2] in fractions."),
                  Param::real("", "").range(0, 1))
          .range(4, 4)
          .check(check_region)
          .preset(Setting::List{0.0, 0.0, 1.0, 1.0})
          .per_source(),
  };
}

Framing::Framing(const Setting& params, const FrameFormat& format, const kernels::Picture& picture,
                 bool prefers_linear)
    : format_(format),
      picture_(picture),
      fitting_(chosen<Fitting>(params["fit"], kFittings)),
      shrinks_by_area_(params["interpolation"].is_set() ? params["interpolation"].text() == "area"
                                                        : !prefers_linear),
      grows_by_area_(shrinks_by_area_ && params["interpolation"].is_set()) {
  std::ranges::transform(params["region"].list(), region_.begin(), &Setting::real);
}

Framing::Fit Framing::fit(const Rect& whole) const noexcept {
  const Rect region = region_of(region_, whole);
  const Rect picture{0, 0, picture_.width, picture_.height};
  if (fitting_ == Fitting::stretch) return {.crop = region, .target = picture};
  if (fitting_ == Fitting::crop) return {.crop = fit_into(region, picture), .target = picture};
  if (fitting_ == Fitting::letterbox) return {.crop = region, .target = fit_into(picture, region)};
  return {.crop = region, .target = fit_into_corner(picture, region)};
}

kernels::PreprocessPlan Framing::plan(const Fit& fit) const noexcept {
  const int narrower = fit.crop.width - fit.target.width;
  const int lower = fit.crop.height - fit.target.height;
  const bool shrinks = narrower >= 0 && lower >= 0 && narrower + lower > 0;
  return plan_preprocess(encoding_of(format_),
                         {.crop = as_stored(fit.crop, format_),
                          .turn = turn_of(format_.orientation),
                          .target = fit.target,
                          .by_area = shrinks ? shrinks_by_area_ : grows_by_area_},
                         picture_);
}

PictureMaker::PictureMaker(const Setting& params)
    : shape_{.kind = Kind::picture,
             .width = static_cast<std::uint32_t>(params["width"].integer()),
             .height = static_cast<std::uint32_t>(params["height"].integer()),
             .color = chosen<Color>(params["color"], kColors),
             .dtype = chosen<Dtype>(params["dtype"], kDtypes, Dtype::f32),
             .layout = chosen<Layout>(params["layout"], kLayouts),
             .is_dtype_open = !params["dtype"].is_set(),
             .is_layout_open = !params["layout"].is_set(),
             .fit = chosen<Fitting>(params["fit"], kFittings)},
      args_{.picture = picture_of(shape_)} {
  const int channels = args_.picture.channels;
  for (int channel = 0; channel < channels; ++channel) {
    const double mean = for_channel(params, "mean", channel, channels);
    const double deviation = for_channel(params, "std", channel, channels);
    const double gain = params["scale"].real() / deviation;
    const double bias = (0 - mean) / deviation;
    check_fits(shape_.dtype, bias, 255 * gain + bias);
    args_.gain[channel] = static_cast<float>(gain);
    args_.bias[channel] = shape_.black[channel] = static_cast<float>(bias);
    shape_.white[channel] = static_cast<float>(255 * gain + bias);
  }
}

void PictureMaker::settle_output(Dtype dtype, Layout layout) {
  for (int channel = 0; channel < args_.picture.channels; ++channel) {
    check_fits(dtype, shape_.black[channel], shape_.white[channel]);
  }
  shape_.dtype = dtype;
  shape_.layout = layout;
  shape_.is_dtype_open = shape_.is_layout_open = false;
  args_.picture = picture_of(shape_);
}

bool PictureMaker::pad_output(Dtype dtype) {
  // As reals, normalised levels would not be rounded as they are in u8.
  const Shape plain;
  const bool is_rounded =
      shape_.dtype == Dtype::u8 && (shape_.black != plain.black || shape_.white != plain.white);
  if (is_rounded || dtype == Dtype::u8) return false;
  args_.picture.element = picture_of({.dtype = dtype}).element;
  args_.picture.planar = false;
  return args_.picture.is_padded = true;
}

}  // namespace penstock
