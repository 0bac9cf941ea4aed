#include "kernels/preprocess/crop.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/api/registry.hpp"
#include "plugins/stages/names.hpp"
#include "plugins/stages/picture_maker.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

/// The box with its padding, to the nearest pixels of the frame, and at least one of them.
kernels::Rect pixels_of(const Box& box, double pad, const Geometry& frame) {
  const auto side = [&](double from, double to, std::uint32_t length) {
    const double margin = pad * (to - from);
    const auto edge = [](double at, double least, double most) {
      return static_cast<int>(std::fmin(std::fmax(std::round(at), least), most));
    };
    const int first = edge(from - margin, 0, length - 1);
    return std::pair(first, edge(to + margin, first + 1, length) - first);
  };
  const auto [x, width] = side(box.x1, box.x2, frame.source_width);
  const auto [y, height] = side(box.y1, box.y2, frame.source_height);
  return {x, y, width, height};
}

class Crop final : public PictureMaker {
 public:
  Crop(const Setting& params, const Shape& input)
      : PictureMaker(params),
        max_objects_(static_cast<std::uint32_t>(params["max_objects"].integer())) {
    check_classes("classes", params["classes"], input.labels);
  }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::CropEntry),
            .output_bytes = args().picture.bytes(),
            .scratch_bytes = crop_scratch_bytes(args().picture),
            .object_rows = max_objects_};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    return std::make_unique<Local>(context, framing_for(context));
  }

  bool takes(const Object& object, const SourceLocal* local) const noexcept override {
    const auto& own = static_cast<const Local&>(*local);
    return std::min(object.box.width(), object.box.height()) >= own.min_size &&
           (own.classes.empty() || std::ranges::count(own.classes, object.label) > 0);
  }

  void prepare(Work& work) const noexcept override {
    const auto& local = static_cast<const Local&>(*work.local);
    const Framing::Fit fit = local.framing.fit(pixels_of(work.box, local.pad, local.frame));
    new (work.entry) kernels::CropEntry{.plan = local.framing.plan(fit),
                                        .picture = {.frame = work.frame,
                                                    .output = work.output,
                                                    .offset = work.item->planes.offset,
                                                    .pitch = work.item->planes.pitch}};
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::CropArgs{table_of<kernels::CropEntry>(launch), args(), launch.scratch},
               kernels::crop_cpu, PENSTOCK_CUDA(kernels::crop_cuda));
  }

 private:
  struct Local : SourceLocal {
    Local(const BindContext& context, const Framing& own)
        : framing(own),
          frame(context.input),
          min_size(context.params["min_size"].real()),
          pad(context.params["pad"].real()) {
      for (const Setting& name : context.params["classes"].list()) classes.push_back(name.text());
    }

    Framing framing;
    Geometry frame;
    double min_size;
    double pad;
    std::vector<std::string> classes;
  };

  std::uint32_t max_objects_;
};

std::vector<Param> crop_params() {
  std::vector<Param> params{
      Param::list("classes", "The labels of the objects to cut out. By default, all.",
                  Param::text("", ""))
          .or_single()
          .per_source(),
      Param::real("min_size", "An object with a side of fewer source pixels is passed over.")
          .range(0, kMaxFrameSide)
          .preset(0.0)
          .per_source(),
      Param::real("pad", "How much is added on each side, as a fraction of the box's size.")
          .range(0, 10)
          .preset(0.0)
          .per_source(),
      Param::integer("max_objects",
                     "The most objects of one frame, best first. The others count as `uncropped`.")
          .range(1, 1000)
          .preset(100),
  };
  for (Param& param : picture_params(true)) params.push_back(std::move(param));
  return with_gate(std::move(params));
}

}  // namespace

void add_crop(Registry& registry) {
  registry.add(
      StageType{.name = "crop",
                .help = "Cuts each object out of the full frame, as a picture for a second model.",
                .params = crop_params(),
                .takes = {Kind::objects},
                .gives = Kind::picture,
                .make = [](const Setting& params, std::span<const Shape> inputs) {
                  return std::make_unique<Crop>(params, inputs.front());
                }});
}

}  // namespace penstock
