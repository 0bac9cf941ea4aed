#include "plugins/stages/sliding_stage.hpp"

#include <algorithm>
#include <cmath>

#include "plugins/stages/sample_input.hpp"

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

/// The first half of the taps' outputs stand for the time before the first sample. The second half,
/// and the sections', are of real signal, so no more than a moment of those is given up. But
/// a shift turns an offset into a tone, which rings for as long as the taps reach the start.
std::uint32_t settling_behind(const Geometry& input, const FilterDesign& design, int taps) {
  constexpr double kMomentS = 0.02;
  const int guessed = design.turn != 0 ? taps - 1 : taps / 2;
  double ringing = taps - 1 - guessed;
  for (const kernels::Section& section : design.sections)
    ringing += static_cast<double>(section.glides_until);
  const double samples =
      input.settling + guessed + std::min(ringing, std::floor(kMomentS * input.block.rate_hz));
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
