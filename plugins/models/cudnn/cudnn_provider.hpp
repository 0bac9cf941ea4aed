#pragma once

#include "plugins/models/provider.hpp"

namespace penstock::cudnn {

/// All of the model's convolutions would be left to ONNX Runtime.
class NothingToGain : public ModelError {
 public:
  using ModelError::ModelError;
};

/// As `open_provider`, for a model that works `in_halves` or else in f32. Throws `ModelError` if
/// the model cannot run so, or differs; and `NothingToGain`, unless the provider `is_named`.
void open(std::unique_ptr<Provider>& provider, const std::shared_ptr<const FittedModel>& model,
          bool in_halves, bool is_named, OpenContext& context);

}  // namespace penstock::cudnn
