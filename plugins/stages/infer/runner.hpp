#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/twin.hpp"
#include "plugins/stages/infer/feed.hpp"

namespace penstock {

/// Why the model failed on an item, ended by a zero. It is empty if all went well.
using InferFailure = std::array<char, 512>;

struct InferEntry : kernels::BlockEntry {
  InferFailure* failure = nullptr;
  int rows = 1;  ///< Of the model's input.
};

/// Takes jobs through a model on the CPU, in the batches that the model allows. Lanes and
/// pipelines share it.
class Runner {
 public:
  /// What one lane needs for jobs of one size.
  struct Workspace {
    struct Row {
      const InferEntry* entry;
      int index;
    };

    std::size_t batch = 1;
    std::unique_ptr<std::byte[]> input;
    std::vector<Row> rows;
  };

  /// Loads the model and tries it, since few declare all the sizes of their outputs. Throws
  /// `ort::Error` or `SettingError`.
  Runner(const std::string& path, int threads, const Shape& input);

  const Model& model() const { return model_; }
  const Feed& feed() const { return feed_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }

  Workspace make_workspace(std::size_t max_rows) const;

  /// A lane's thread. An item on which the model fails gets its `failure`, and outputs of NaN.
  void run(const kernels::Table<InferEntry>& table, Workspace& workspace) const;

 private:
  std::vector<Model::Output> run_on_zeros(std::size_t rows) const;
  void learn_outputs(std::size_t rows);
  bool takes_more_than_one() const;
  void check_outputs(std::span<const Model::Output> outputs, std::size_t rows) const;
  void run_batch(std::span<const Workspace::Row> rows, std::byte* input) const;
  void run_or_fail(std::span<const Workspace::Row> rows, std::byte* input) const;

  Model model_;
  Feed feed_;
  std::size_t fixed_batch_ = 0;  ///< 0 if it is free.
  std::vector<Tensor> tensors_;
  std::size_t output_bytes_ = 0;  ///< Of a row.
};

}  // namespace penstock
