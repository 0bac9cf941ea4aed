#include "pipeline/api/registry.hpp"
#include "plugins/stages/picture_maker.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

using kernels::Rect;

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

class Preprocess final : public PictureMaker {
 public:
  using PictureMaker::PictureMaker;

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::PreprocessEntry),
            .output_bytes = args().picture.bytes()};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    const Framing framing = framing_for(context);
    const Framing::Fit fit = framing.fit(content_of(context.input));
    map_back(fit.crop, fit.target, context.output);
    const kernels::PreprocessPlan plan = framing.plan(fit);
    auto local = std::make_unique<Local>();
    local->plan = context.upload(std::span(&plan, 1));
    local->taps = context.upload<kernels::Tap>(plan_taps(plan, args().picture));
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
    kernels::PreprocessArgs all = args();
    all.table = table_of<kernels::PreprocessEntry>(launch);
    launch.run(all, kernels::preprocess_cpu, PENSTOCK_CUDA(kernels::preprocess_cuda));
  }

 private:
  struct Local : SourceLocal {
    const kernels::PreprocessPlan* plan = nullptr;
    const kernels::Tap* taps = nullptr;
  };
};

}  // namespace

void add_preprocess(Registry& registry) {
  registry.add(StageType{
      .name = "preprocess",
      .help = "Turns frames of any size and format into upright pictures of one size and type.",
      .params = with_gate(picture_params(false)),
      .takes = {Kind::video},
      .gives = Kind::picture,
      .make = [](const Setting& params, std::span<const Shape> /*inputs*/) {
        return std::make_unique<Preprocess>(params);
      }});
}

}  // namespace penstock
