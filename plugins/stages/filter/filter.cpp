#include <cmath>
#include <iomanip>

#include "pipeline/api/log.hpp"
#include "pipeline/api/registry.hpp"
#include "plugins/stages/filter/design.hpp"

namespace penstock {
namespace {

/// Memory is laid out before any rate is known, so a block that is resampled has room to grow by
/// this much, up to the longest that a pipeline may have.
constexpr std::uint32_t kRoomToGrow = 8;
constexpr std::uint32_t kLongestBlock = 1 << 20;

Shape output_of(const Setting& params, const Shape& input) {
  check_filter(params);
  const auto decimate = static_cast<std::uint32_t>(params["decimate"].integer());
  if (decimate > input.block) {
    throw SettingError("decimate", concat("decimate is ", decimate, ", but a block has only ",
                                          input.block, " samples here; raise block"));
  }
  Shape output{.kind = Kind::samples,
               .block = (input.block + decimate - 1) / decimate,
               .usual_block = (input.usual_block + decimate - 1) / decimate};
  if (params["block"].is_set()) {
    output.block = static_cast<std::uint32_t>(params["block"].integer());
    output.usual_block = 0;
  } else if (params["rate_hz"].is_set()) {
    output.block = std::min(kRoomToGrow * input.block, kLongestBlock);
    if (output.usual_block == 0) output.usual_block = input.block;
  }
  return output;
}

class Filter final : public SlidingStage {
 public:
  Filter(const Setting& params, const Shape& shape)
      : SlidingStage(shape, output_of(params, shape), true) {}

 private:
  FilterDesign design(BindContext& context) const override {
    FilterDesign design = design_filter(context.params, context.input, context.output);
    const double given = context.input.whole_block;
    if (given == 0 && !context.params["rate_hz"].is_set()) return design;

    const double taken = given > 0 ? given : input().block;
    const double whole = taken * context.output.block.rate_hz / context.input.block.rate_hz;
    const double most =
        std::ceil(std::ceil(taken) * kernels::kOneSample / static_cast<double>(design.step));
    if (most > output().block) {
      throw std::invalid_argument(concat(std::setprecision(10), "at ", context.output.block.rate_hz,
                                         " Hz, a block of ", taken, " samples at ",
                                         context.input.block.rate_hz, " Hz becomes ", most,
                                         ", and this filter's block is ", output().block,
                                         "; raise that, or lower the pipeline's"));
    }
    context.output.whole_block = whole;
    return design;
  }
};

std::vector<Param> filter_params() {
  return {
      Param::real("low_hz",
                  "The lower edge of the band that passes. Without it, a low pass; or with "
                  "`integrate`, 2 Hz or a thousandth of the rate, whichever is less.")
          .range(0, HUGE_VAL)
          .per_source(),
      Param::real("high_hz",
                  "The upper edge. Without it, a high pass; or with `decimate` 40% of the "
                  "output's rate, and with `rate_hz` 45% of the lower rate.")
          .range(0, HUGE_VAL)
          .per_source(),
      Param::integer("taps",
                     "The length of a Hamming filter for the edges. By default the design follows "
                     "from the edges and the rate.")
          .range(3, kernels::kMaxTaps)
          .per_source(),
      Param::integer("decimate", "Keeps one sample in so many.").range(1, kMaxDecimate).preset(1),
      Param::real("rate_hz", "Resamples to this rate.").range(0.001, 1e11),
      Param::integer("block",
                     "With `rate_hz`: the most samples that a block becomes. By default, 8 times "
                     "as many as it had.")
          .range(1, kLongestBlock),
      Param::real("shift_hz",
                  "Tunes first: this frequency comes to 0 Hz, and the samples become complex.")
          .per_source(),
      Param::integer("integrate",
                     "Integrates so many times, as from acceleration to velocity or displacement. "
                     "Each multiplies the unit by seconds.")
          .range(1, 2)
          .per_source(),
      Param::choice("weighting", "A frequency weighting of IEC 61672-1.", {"a", "c"}).per_source(),
  };
}

}  // namespace

void add_filter(Registry& registry) {
  registry.add(StageType{
      .name = "filter",
      .help =
          "A low, high or band pass, which can also tune, weight, integrate and change the rate.",
      .params = filter_params(),
      .takes = {Kind::samples},
      .gives = Kind::samples,
      .binds_unopened = true,
      .make = [](const Setting& params, std::span<const Shape> inputs) {
        return std::make_unique<Filter>(params, inputs.front());
      }});
}

}  // namespace penstock
