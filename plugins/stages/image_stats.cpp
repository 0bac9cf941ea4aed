#include "kernels/image_stats/image_stats.hpp"

#include <algorithm>

#include "pipeline/api/registry.hpp"
#include "plugins/stages/fields.hpp"
#include "plugins/stages/views.hpp"

namespace penstock {
namespace {

class ImageStats final : public DeviceStage {
 public:
  explicit ImageStats(const Shape& input) : picture_(picture_of(input)) {}

  Shape output() const override { return {.kind = Kind::values}; }

  Needs needs() const override {
    return {.entry_bytes = sizeof(kernels::ImageStatsEntry),
            .result_bytes = sizeof(kernels::ImageStatsResult),
            .state_bytes = picture_.bytes()};
  }

  std::unique_ptr<SourceLocal> bind(BindContext& context) const override {
    auto local = std::make_unique<Local>();
    local->geometry = context.input;
    return local;
  }

  void prepare(Work& work) const noexcept override {
    new (work.entry) kernels::ImageStatsEntry{
        .picture = work.inputs[0],
        .previous = work.state,
        .result = reinterpret_cast<kernels::ImageStatsResult*>(work.result),
        .content = content_of(static_cast<const Local&>(*work.local).geometry),
        .run = work.run,
        .reset = work.reset};
  }

  void enqueue(const Launch& launch) const override {
    launch.run(kernels::ImageStatsArgs{table_of<kernels::ImageStatsEntry>(launch), picture_},
               kernels::image_stats_cpu, PENSTOCK_CUDA(kernels::image_stats_cuda));
  }

  void report(const Result& result, Emitter& emit) const override {
    const Geometry& geometry = static_cast<const Local&>(*result.local).geometry;
    kernels::ImageSums sums;
    for (const auto& part : *reinterpret_cast<const kernels::ImageStatsResult*>(result.data)) {
      sums.add(part);
    }
    const double pixels = 1.0 * geometry.width * geometry.height;
    const double laplacian = sums.laplacian / pixels;
    const double variance = sums.laplacian_squared / pixels - laplacian * laplacian;

    DataWriter& data = emit.record();
    data.add("width", geometry.source_width);
    data.add("height", geometry.source_height);
    data.open_list("mean");
    for (int i = 0; i < picture_.channels; ++i) {
      data.push(static_cast<float>(sums.channels[i] / pixels));
    }
    data.close();
    data.add("sharpness", static_cast<float>(std::max(variance, 0.0)));
    data.add("change", static_cast<float>(sums.change / pixels / picture_.channels));
  }

 private:
  struct Local : SourceLocal {
    Geometry geometry;
  };

  kernels::Picture picture_;
};

}  // namespace

void add_image_stats(Registry& registry) {
  registry.add(StageType{
      .name = "image_stats",
      .help = "Measures a picture's brightness, sharpness and change from the one before.",
      .takes = {Kind::picture},
      .gives = Kind::values,
      .data = "`width`, `height`, `mean` (one for each channel), `sharpness`, `change`",
      .fields = image_stats_fields,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        return std::make_unique<ImageStats>(inputs.front());
      }});
}

}  // namespace penstock
