#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "plugins/models/feed.hpp"
#include "plugins/models/onnx/onnx_file.hpp"

namespace penstock {

/// A model, with what it makes of a stage's input. That is learnt on the CPU, so it needs no
/// device. Lanes and pipelines share it.
class FittedModel {
 public:
  /// Loads the model and tries it, since few declare all the sizes of their outputs. Throws
  /// `ModelError` or `SettingError`.
  FittedModel(const std::string& path, int threads, const Shape& input);

  const OnnxFile& file() const { return file_; }
  const std::string& path() const { return file_.path(); }
  const Model::Port& input() const { return model_.inputs().front(); }
  const Model& model() const { return model_; }
  const Feed& feed() const { return feed_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// Of a row's outputs, as floats.
  std::size_t output_bytes() const { return output_bytes_; }

  /// 0 if it is free.
  std::size_t fixed_batch() const { return fixed_batch_; }
  /// The fixed batch, or else as many of `rows` as have an input of at most `max_bytes`.
  std::size_t largest_batch(std::size_t rows, std::size_t max_bytes) const;

  Dims output_dims(std::size_t output, std::size_t rows) const;
  /// Throws `ModelError` unless they have those sizes.
  void check_outputs(std::span<const Model::Output> outputs, std::size_t rows) const;

  kernels::CollectArgs collecting(std::size_t output, const kernels::Batch& batch,
                                  const std::byte* tensor) const;

 private:
  std::vector<Model::Output> run_on_zeros(std::size_t rows) const;
  void learn_outputs(std::size_t rows);
  bool takes_more_than_one() const;

  OnnxFile file_;
  Model model_;
  Feed feed_;
  std::size_t fixed_batch_ = 0;
  std::vector<Tensor> tensors_;
  std::vector<Dims> tried_dims_;  ///< By output. They need not have a batch.
  std::size_t output_bytes_ = 0;
};

}  // namespace penstock
