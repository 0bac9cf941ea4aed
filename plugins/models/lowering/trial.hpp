#pragma once

#include <deque>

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
  explicit Trial(const LoweredModel& model, unsigned attempt = 0);

  /// As the network takes it. The first group is for a job's first, and the second for all others.
  std::span<const std::byte> input() const { return input_; }
  const Ends& expected() const { return expected_; }
  /// In the first or the last of the ends.
  Difference difference_in(const Ends& got, std::size_t end) const;

 private:
  void check_rest();

  const LoweredModel& model_;
  std::vector<std::byte> input_;
  Ends expected_;
};

/// A model's trials. Those after the first are made when one needs a second opinion.
class Trials {
 public:
  using Runner = std::function<Trial::Ends(const Trial&)>;

  /// As for a `Trial`.
  explicit Trials(const LoweredModel& model) : model_(model) { made_.emplace_back(model); }

  /// Empty if what `run` makes of their inputs agrees with ONNX Runtime.
  std::string fault_of(const Runner& run);

 private:
  const LoweredModel& model_;
  std::deque<Trial> made_;  ///< By attempt.
};

}  // namespace penstock::lowering
