#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "plugins/models/lowering/lowered_model.hpp"
#include "plugins/models/runtime/providers.hpp"

namespace penstock {

/// Where a model's input and outputs lie, with room for some number of rows.
struct ModelBuffers {
  /// `allocate` gives memory that outlives all who use these. The rest of a lowered model takes no
  /// input from here.
  ModelBuffers(const FittedModel& model, std::size_t rows, bool has_input,
               const std::function<std::byte*(std::size_t bytes)>& allocate);

  std::byte* input = nullptr;
  std::vector<std::byte*> outputs;
};

/// A model loaded again for one size of batch, and tied to buffers and to a GPU's stream. A session
/// serves one stream, and it plans every convolution anew when its input's size changes. Whatever
/// fails throws `ModelError`.
class BoundModel {
 public:
  /// With no `gpu` it runs on the CPU. On a GPU, making or destroying one waits for the whole
  /// device, so no thread may be capturing. With `lowered`, it is only the rest of that.
  BoundModel(const FittedModel& fitted, std::size_t rows, const ModelBuffers& buffers,
             const std::optional<GpuTarget>& gpu, const LoweredModel* lowered = nullptr);

  std::size_t rows() const { return rows_; }

  /// On the model's input, or on the cuts. On a GPU, the stream must have finished all that uses
  /// the buffers: for an operator that is left to the CPU, the library copies them outside the
  /// stream.
  void run(std::span<std::byte* const> inputs, bool waits = true) const;

 private:
  struct Wait {
    void operator()(CUstream_st* stream) const noexcept;
  };

  std::size_t rows_;
  std::optional<int> gpu_;
  Model model_;
  std::vector<Dims> input_dims_;
  std::vector<Model::Bound> outputs_;
  /// A run leaves a callback on the stream, which must have ended before the session does.
  std::unique_ptr<CUstream_st, Wait> stream_;
};

}  // namespace penstock
