#include "kernels/preprocess/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

using kernels::Rect;

// In the order of their enumerations.
const std::vector<std::string> kColors{"rgb", "bgr", "gray"};
const std::vector<std::string> kDtypes{"u8", "f16", "f32"};
const std::vector<std::string> kLayouts{"nchw", "nhwc"};

template <class Enum>
Enum chosen(const Setting& choice, const std::vector<std::string>& names) {
  return static_cast<Enum>(std::ranges::find(names, choice.text()) - names.begin());
}

kernels::Encoding encoding_of(const FrameFormat& format) {
  using kernels::ColorModel;
  const auto packed = [](std::uint8_t red, std::uint8_t green, std::uint8_t blue,
                         std::uint8_t step) {
    return kernels::Encoding{ColorModel::rgb,
                             {{{0, red, step}, {0, green, step}, {0, blue, step}}}};
  };
  const auto yuv = [&](kernels::Component u, kernels::Component v) {
    constexpr std::array<std::array<double, 2>, 3> kByMatrix{
        {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}}};
    const auto [red, blue] = kByMatrix.at(static_cast<std::size_t>(format.matrix));
    return kernels::Encoding{ColorModel::yuv420, {{{}, u, v}}, red, blue, format.full_range};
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

kernels::Turn turn_of(Orientation orientation) {
  using enum Orientation;
  const auto among = [&](std::array<Orientation, 4> some) {
    return std::ranges::find(some, orientation) != some.end();
  };
  return {.flip_x = among({rotate_180, rotate_270, flip_horizontal, transverse}),
          .flip_y = among({rotate_90, rotate_180, flip_vertical, transverse}),
          .transpose = among({rotate_90, rotate_270, transpose, transverse})};
}

Rect as_stored(Rect upright, const FrameFormat& format) {
  const kernels::Turn turn = turn_of(format.orientation);
  Rect rect = turn.transpose ? Rect{upright.y, upright.x, upright.height, upright.width} : upright;
  if (turn.flip_x) rect.x = static_cast<int>(format.width) - rect.x - rect.width;
  if (turn.flip_y) rect.y = static_cast<int>(format.height) - rect.y - rect.height;
  return rect;
}

/// To the nearest pixels, and at least one.
Rect region_of(const Setting& region, const Geometry& source) {
  const auto side = [&](std::size_t axis, int length) {
    const auto edge = [&](std::size_t i) {
      return static_cast<int>(std::lround(region.list()[i].real() * length));
    };
    const int from = std::min(edge(axis), length - 1);
    return std::pair(from, std::max(edge(axis + 2) - from, 1));
  };
  const auto [x, width] = side(0, static_cast<int>(source.source_width));
  const auto [y, height] = side(1, static_cast<int>(source.source_height));
  return {x, y, width, height};
}

/// The largest rectangle with the proportions of `model` in the middle of `room`.
Rect fit_into(const Rect& room, const Rect& model) {
  const double scale = std::min(1.0 * room.width / model.width, 1.0 * room.height / model.height);
  const int width = std::max(1, static_cast<int>(std::lround(model.width * scale)));
  const int height = std::max(1, static_cast<int>(std::lround(model.height * scale)));
  return {room.x + (room.width - width) / 2, room.y + (room.height - height) / 2, width, height};
}

void map_back(const Rect& crop, const Rect& target, Geometry& geometry) {
  geometry.left = target.x;
  geometry.top = target.y;
  geometry.width = target.width;
  geometry.height = target.height;
  geometry.scale_x = 1.0 * crop.width / target.width;
  geometry.scale_y = 1.0 * crop.height / target.height;
  geometry.offset_x = crop.x - target.x * geometry.scale_x;
  geometry.offset_y = crop.y - target.y * geometry.scale_y;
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

class Preprocess final : public DeviceStage {
 public:
  explicit Preprocess(const Setting& params)
      : shape_{.kind = Kind::picture,
               .width = static_cast<std::uint32_t>(params["width"].integer()),
               .height = static_cast<std::uint32_t>(params["height"].integer()),
               .color = chosen<Color>(params["color"], kColors),
               .dtype = chosen<Dtype>(params["dtype"], kDtypes),
               .layout = chosen<Layout>(params["layout"], kLayouts)},
        args_{.picture = picture_of(shape_)} {
    const int channels = args_.picture.channels;
    for (int channel = 0; channel < channels; ++channel) {
      const double mean = for_channel(params, "mean", channel, channels);
      const double deviation = for_channel(params, "std", channel, channels);
      const double gain = params["scale"].real() / deviation;
      const double bias = (0 - mean) / deviation;
      check_fits(shape_.dtype, bias, 255 * gain + bias);
      args_.gain[channel] = static_cast<float>(gain);
      args_.bias[channel] = static_cast<float>(bias);
    }
  }

  Shape output() const override { return shape_; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::PreprocessEntry),
            .output_bytes = shape_.picture_bytes()};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    const auto& format = std::get<FrameFormat>(context.format);
    const std::string& fit = context.params["fit"].text();
    const Rect region = region_of(context.params["region"], context.input);
    const Rect whole{0, 0, args_.picture.width, args_.picture.height};
    const Rect crop = fit == "crop" ? fit_into(region, whole) : region;
    const Rect target = fit == "letterbox" ? fit_into(whole, region) : whole;
    map_back(crop, target, context.output);

    const kernels::PreprocessPlan plan =
        plan_preprocess(encoding_of(format),
                        {.crop = as_stored(crop, format),
                         .turn = turn_of(format.orientation),
                         .target = target,
                         .by_area = context.params["interpolation"].text() == "area"},
                        args_.picture);
    auto local = std::make_unique<Local>();
    local->plan = context.upload(std::span(&plan, 1));
    local->taps = context.upload<kernels::Tap>(plan_taps(plan, args_.picture));
    return local;
  }

  void prepare(Work& work) const noexcept override {
    const auto& local = static_cast<const Local&>(*work.local);
    new (work.entry) kernels::PreprocessEntry{.plan = local.plan,
                                              .taps = local.taps,
                                              .frame = work.inputs[0],
                                              .output = work.output,
                                              .offset = work.item->planes.offset,
                                              .pitch = work.item->planes.pitch};
  }

  void enqueue(const Launch& launch) const override {
    kernels::PreprocessArgs args = args_;
    args.table = table_of<kernels::PreprocessEntry>(launch);
    launch.run(args, kernels::preprocess_cpu, PENSTOCK_CUDA(kernels::preprocess_cuda));
  }

 private:
  struct Local : SourceLocal {
    const kernels::PreprocessPlan* plan = nullptr;
    const kernels::Tap* taps = nullptr;
  };

  Shape shape_;
  kernels::PreprocessArgs args_;
};

std::string check_region(const Setting& region) {
  const Setting::List& edges = region.list();
  const bool has_area = edges[0].real() < edges[2].real() && edges[1].real() < edges[3].real();
  return has_area ? "" : "must be [x1, y1, x2, y2] with x1 below x2 and y1 below y2";
}

std::string check_divisor(const Setting& value) {
  return value.real() > 0 ? "" : "must be above 0";
}

std::vector<Param> preprocess_params() {
  return {
      Param::integer("width", "Width of the picture in pixels.")
          .range(1, kMaxFrameSide)
          .preset(640),
      Param::integer("height", "Height of the picture in pixels.")
          .range(1, kMaxFrameSide)
          .preset(360),
      Param::choice("fit", "For a frame of other proportions: distort it, pad it or cut it.",
                    {"stretch", "letterbox", "crop"})
          .preset("stretch")
          .per_source(),
      Param::choice("color", "The picture's channels.", kColors).preset("rgb"),
      Param::choice("dtype", "Type of an element. Normalised values need f16 or f32.", kDtypes)
          .preset("u8"),
      Param::choice("layout", "A plane for each channel (nchw), or channels side by side (nhwc).",
                    kLayouts)
          .preset("nchw"),
      Param::choice("interpolation", "As OpenCV's. Area averages away noise when shrinking.",
                    {"linear", "area"})
          .preset("linear")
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
      Param::list("region", "The part of the upright frame to use: [x1, y1, x2, y2] in fractions.",
                  Param::real("", "").range(0, 1))
          .range(4, 4)
          .check(check_region)
          .preset(Setting::List{0.0, 0.0, 1.0, 1.0})
          .per_source(),
  };
}

}  // namespace

void add_preprocess(Registry& registry) {
  registry.add(StageType{
      .name = "preprocess",
      .help = "Turns frames of any size and format into upright pictures of one size and type.",
      .params = with_gate(preprocess_params()),
      .takes = {Kind::video},
      .gives = Kind::picture,
      .make = [](const Setting& params, std::span<const Shape> /*inputs*/) {
        return std::make_unique<Preprocess>(params);
      }});
}

}  // namespace penstock
