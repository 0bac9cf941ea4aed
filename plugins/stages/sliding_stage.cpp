#include "plugins/stages/sliding_stage.hpp"

#include <algorithm>
#include <cmath>

#include "plugins/stages/sample_input.hpp"
#include "plugins/stages/settling.hpp"

namespace penstock {
namespace {

struct Local : SourceLocal {
  const kernels::FilterSource* source = nullptr;
  bool has_front = false;
  /// What the numbers in its state depend on.
  bool is_tuned = false;
  std::vector<kernels::Section::Output> outputs;
  kernels::Slider slider;  ///< The dispatcher's.
};

/// For how many samples after a restart it may give more than it should.
double ringing_of(const kernels::Section& section, double rate_hz) {
  using Output = kernels::Section::Output;
  constexpr double kMomentS = 0.02;
  const auto glide = static_cast<double>(section.glides_until);
  // While it glides a high pass gives too little, so a knock in that time need not be given up.
  if (section.output == Output::high) return std::min(glide, std::floor(kMomentS * rate_hz));
  const double time_constant = (1 / section.corner + section.corner) / section.damping;
  // Most of the ringing fades during a glide, and a band pass has none.
  return glide + (section.output == Output::band ? 7 : 2) * time_constant;
}

/// A stage that moves the band can no longer say that its lower edge is slow
/// to rise, so that counts here.
std::uint32_t settling_behind(const Geometry& input, const FilterDesign& design, int taps) {
  double ringing = 0;
  for (const kernels::Section& section : design.sections) {
    ringing = std::max(ringing, ringing_of(section, input.block.rate_hz));
  }
  const bool moves_band = design.turn != 0 || design.gives_envelope;
  const double samples = input.settling + (moves_band ? rise_of(input) : 0) + ringing + taps - 1;
  return static_cast<std::uint32_t>(
      std::min(std::ceil(samples * kernels::kOneSample / static_cast<double>(design.step)), 1e9));
}

/// The layout of the rows that `front` gives, which has applied the scales.
kernels::SampleLayout layout_behind(const kernels::FilterFront& front, BindContext& context,
                                    const Shape& input) {
  const bool complex = front.turn != 0 || is_complex(front.encoding);
  const auto encoding = complex ? kernels::Encoding::cf32le : kernels::Encoding::f32le;
  return {.encoding = encoding,
          .channels = front.channels,
          .step_bytes = sample_bytes(encoding),
          .channel_bytes = static_cast<int>(kernels::float_row_bytes(input.block)),
          .scales = context.upload<double>(std::vector<double>(front.channels, 1)),
          .is_marked = true};
}

}  // namespace

SlidingStage::SlidingStage(Shape input, Shape output, bool may_have_front)
    : input_(std::move(input)), output_(std::move(output)), may_have_front_(may_have_front) {}

Needs SlidingStage::needs() const {
  return {.entry_bytes = sizeof(kernels::FilterEntry),
          .output_bytes = kernels::float_row_bytes(output_.block),
          .scratch_bytes = may_have_front_ ? kernels::float_row_bytes(input_.block) : 0,
          .state_bytes = kernels::filter_history().state_bytes};
}

std::unique_ptr<SourceLocal> SlidingStage::bind(BindContext& context) const {
  const FilterDesign wanted = design(context);
  kernels::FilterFront front{layout_of(context, input_)};
  std::ranges::copy(wanted.sections, front.sections.begin());
  front.section_count = static_cast<int>(wanted.sections.size());
  front.turn = wanted.turn;

  kernels::FilterSource source{wanted.has_front() ? layout_behind(front, context, input_)
                                                  : kernels::SampleLayout(front)};
  source.front = wanted.has_front() ? upload_one(context, front) : nullptr;
  source.weights = context.upload<double>(wanted.weights);
  source.taps = static_cast<int>(wanted.weights.size()) / (wanted.phases + 1);
  source.phases = wanted.phases;
  source.step = wanted.step;
  source.gives_envelope = wanted.gives_envelope;

  auto local = std::make_unique<Local>();
  local->source = upload_one(context, source);
  local->has_front = wanted.has_front();
  local->is_tuned = wanted.turn != 0;
  for (const kernels::Section& section : wanted.sections) local->outputs.push_back(section.output);
  local->slider = kernels::Slider(source.span(), source.step, 0);
  context.output.settling = settling_behind(context.input, wanted, source.taps);
  give_floats(context, is_complex(source.encoding) && !source.gives_envelope);
  return local;
}

/// Its state is past input, which serves other weights as well if there are as many, and the
/// sections', whose corners may move.
bool SlidingStage::take_over(SourceLocal& old, SourceLocal& fresh) const {
  const auto& before = static_cast<const Local&>(old);
  auto& now = static_cast<Local&>(fresh);
  if (!now.slider.has_windows_of(before.slider) || now.outputs != before.outputs ||
      now.is_tuned != before.is_tuned) {
    return false;
  }
  now.slider = before.slider;
  return true;
}

void SlidingStage::prepare(Work& work) const noexcept {
  auto& local = static_cast<Local&>(*work.local);
  auto& entry = *new (work.entry)
                    kernels::FilterEntry{{entry_of(work, local.source, work.output), work.state}};
  if (local.has_front) {
    entry.front_input = entry.input;
    entry.input = entry.front_output = work.scratch;
  }
  entry.fraction = local.slider.advance(entry);
  work.length = entry.windows;
}

void SlidingStage::enqueue(const Launch& launch) const {
  launch.run(kernels::FilterArgs{rows_of<kernels::FilterEntry>(launch),
                                 static_cast<int>(output_.block), may_have_front_},
             kernels::filter_cpu, PENSTOCK_CUDA(kernels::filter_cuda));
}

}  // namespace penstock
