#pragma once

#include "plugins/models/check.hpp"
#include "plugins/models/lowering/lowered_model.hpp"

namespace penstock::lowering {

/// Two groups of input for a lowered model, and what ONNX Runtime has at the cuts for each. It is
/// the cuts that are compared, since a rest that sorts or suppresses may turn on the last digit.
class Trial {
 public:
  /// By cut, for a job's first group, and for its last if that is another.
  using Ends = std::vector<std::vector<Floats>>;

  /// The model outlives it. Throws `ModelError`, also if a rest does not make of those cuts what
  /// the whole model gives.
  explicit Trial(const LoweredModel& model);

  /// As the network takes it. The first group is for a job's first, and the second for all others.
  std::span<const std::byte> input() const { return input_; }
  const Ends& expected() const { return expected_; }
  /// Empty if they agree.
  std::string fault_in(const Ends& got) const;

 private:
  void check_rest();

  const LoweredModel& model_;
  std::vector<std::byte> input_;
  Ends expected_;
};

}  // namespace penstock::lowering
