#pragma once

#include <vector>

#include "kernels/signal/filter.hpp"
#include "pipeline/api/stage.hpp"

namespace penstock {

/// A filter for one source, on the host. Its members are as in `kernels::FilterSource`.
struct FilterDesign {
  bool has_front() const { return turn != 0 || !sections.empty(); }

  std::uint64_t turn = 0;
  std::vector<kernels::Section> sections;
  std::vector<double> weights{1};
  int phases = 0;
  std::int64_t step = kernels::kOneSample;
  bool gives_envelope = false;
};

/// A stage that turns samples into samples with the filter's kernels.
class SlidingStage : public DeviceStage {
 public:
  SlidingStage(Shape input, Shape output, bool may_have_front);

  Shape output() const override { return output_; }
  Needs needs() const override;
  std::unique_ptr<SourceLocal> bind(BindContext& context) const override;
  bool take_over(SourceLocal& old, SourceLocal& fresh) const override;
  void prepare(Work& work) const noexcept override;
  void enqueue(const Launch& launch) const override;

 protected:
  /// Part of `bind`. It also sets the output's rate and band.
  virtual FilterDesign design(BindContext& context) const = 0;

  const Shape& input() const { return input_; }

 private:
  Shape input_;
  Shape output_;
  bool may_have_front_;
};

}  // namespace penstock
