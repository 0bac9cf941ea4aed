#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "plugins/stages/infer/fitted_model.hpp"
#include "plugins/stages/infer/providers.hpp"

namespace penstock {

/// Where a model's input and outputs lie, with room for some number of rows.
struct ModelBuffers {
  /// `allocate` gives memory that outlives all who use these.
  ModelBuffers(const FittedModel& model, std::size_t rows,
               const std::function<std::byte*(std::size_t bytes)>& allocate);

  std::byte* input = nullptr;
  std::vector<std::byte*> outputs;
};

/// A model loaded again for one size of batch, and tied to buffers and to a GPU's stream. A session
/// serves one stream, and it plans every convolution anew when its input's size changes. Whatever
/// fails throws `ort::Error`.
class BoundModel {
 public:
  /// With no `gpu` it runs on the CPU. On a GPU, making or destroying one waits for the whole
  /// device, so no thread may be capturing.
  BoundModel(const FittedModel& fitted, std::size_t rows, const ModelBuffers& buffers,
             const std::optional<GpuTarget>& gpu);

  std::size_t rows() const { return rows_; }

  /// On a GPU, the stream must have finished all that uses the buffers: for an operator that is
  /// left to the CPU, the library copies them outside the stream.
  ///
  /// It waits for the model. `options` can turn that off, but the library then keeps the pinned
  /// memory of each run until one that waits, and aborts the process if there is none.
  void run(const ort::RunOptions* options = nullptr) const;

 private:
  struct Wait {
    void operator()(CUstream_st* stream) const noexcept;
  };

  std::size_t rows_;
  Model model_;
  ort::Owned<ort::MemoryInfo> memory_;
  ort::Owned<ort::Value> input_;
  std::vector<ort::Owned<ort::Value>> outputs_;
  /// A run leaves a callback on the stream, which must have ended before the session does.
  std::unique_ptr<CUstream_st, Wait> stream_;
};

}  // namespace penstock
