#include <algorithm>

#include "pipeline/api/registry.hpp"
#include "plugins/sample_encoding.hpp"
#include "plugins/stages/sliding_stage.hpp"

namespace penstock {
namespace {

/// With this window, a Hilbert filter is within 1e-4 of the ideal from `kMargin` × rate / taps
/// above 0 Hz to as far below half the rate.
constexpr double kBeta = 9;
constexpr double kMargin = 3;
constexpr double kMostTaps = 2047;

/// A filter before it has left room at both ends, which a few dozen taps can use.
int taps_for(const Geometry& input) {
  const double rate_hz = input.block.rate_hz;
  const double room_hz =
      input.high_hz > 0 ? std::min(input.low_hz, rate_hz / 2 - input.high_hz) : 0;
  return static_cast<int>(room_hz > 0 ? std::min(kMargin * rate_hz / room_hz, kMostTaps)
                                      : kMostTaps) |
         3;
}

class Envelope final : public SlidingStage {
 public:
  explicit Envelope(const Shape& shape) : SlidingStage(shape, shape, false) {}

 private:
  FilterDesign design(BindContext& context) const override {
    FilterDesign design{.gives_envelope = true};
    if (!is_complex(encoding_of(context.input.block.samples))) {
      design.weights = kernels::design_hilbert(taps_for(context.input), kBeta);
    }
    context.output.low_hz = context.output.high_hz = 0;
    context.output.block.center_hz.reset();
    return design;
  }
};

}  // namespace

void add_envelope(Registry& registry) {
  registry.add(StageType{
      .name = "envelope",
      .help = "Gives the magnitude of a real signal's analytic signal, or the length of I and Q.",
      .takes = {Kind::samples},
      .gives = Kind::samples,
      .binds_unopened = true,
      .make = [](const Setting& /*params*/, std::span<const Shape> inputs) {
        return std::make_unique<Envelope>(inputs.front());
      }});
}

}  // namespace penstock
