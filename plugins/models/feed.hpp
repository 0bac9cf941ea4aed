#pragma once

#include <cstddef>
#include <optional>

#include "pipeline/api/shape.hpp"
#include "plugins/models/runtime/model.hpp"

namespace penstock {

/// Where a model's input has its channels, if it is of pictures at all. It is `given` if either may
/// be.
std::optional<Layout> layout_of(const Dims& dims, Layout given);

/// How the stage's input becomes rows of a model's.
class Feed {
 public:
  /// Throws `SettingError`, with the values that would fit, if `given` does not. What is open
  /// of a picture becomes as the model takes it.
  Feed(const Model::Port& port, const Shape& given);

  /// Of the model's input with this many rows.
  Dims dims(std::size_t rows) const;
  std::size_t row_bytes() const { return row_bytes_; }
  const Shape& given() const { return given_; }
  /// As the model has it. Nothing for samples.
  std::optional<Layout> picture_layout() const { return layout_; }

  /// How many rows an item of samples makes: one for all its channels, or one for each. Throws if
  /// the model takes neither.
  int rows_for(const kernels::SampleLayout& source) const;

  kernels::FeedArgs feeding(const kernels::Batch& batch, std::byte* tensor,
                            std::size_t tensor_rows) const;

 private:
  void fit_picture(const Model::Port& port, Shape& given);
  void fit_samples(const Model::Port& port, const Shape& given);

  Shape given_;
  std::optional<Layout> layout_;
  Dims dims_;
  std::size_t row_bytes_ = 0;
  std::optional<kernels::SampleTensor> samples_;
};

}  // namespace penstock
