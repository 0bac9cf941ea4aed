#pragma once

#include <span>

#include "plugins/models/fitted_model.hpp"

namespace penstock {

/// Takes one lane's jobs through a model, in the batches that suit its device.
class Runner {
 public:
  using Table = kernels::Table<kernels::InferEntry>;

  explicit Runner(const FittedModel& model) : model_(model) {}
  virtual ~Runner() = default;

  /// One thread at a time, which may wait. An item on which the model fails gets its `failure`,
  /// and outputs of NaN.
  void run(const Table& table);

 protected:
  const FittedModel& model() const { return model_; }

 private:
  /// The job's entries, where this thread can read them.
  virtual std::span<const kernels::InferEntry> read(const Table& table) = 0;
  /// How many of the rows that are left go next.
  virtual int next_rows(int left) const = 0;
  /// Throws `ModelError` if the model fails.
  virtual void run_batch(const kernels::Batch& batch) = 0;
  virtual void spoil(const kernels::SpoilArgs& args) = 0;

  void run_or_spoil(const kernels::Batch& batch);

  const FittedModel& model_;
};

}  // namespace penstock
