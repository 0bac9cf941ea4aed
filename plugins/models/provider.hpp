#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/api/registry.hpp"
#include "plugins/models/fitted_model.hpp"

namespace penstock {

/// Runs one stage's model on its device. The calls are those of the `DeviceStage`, whose entries
/// are `kernels::InferEntry`.
class Provider {
 public:
  virtual ~Provider() = default;

  /// Sets what is its own to say. One that is not `capturable` may fail on an item.
  virtual void add_needs(Needs& needs) const = 0;
  virtual std::shared_ptr<void> set_up(const Launch& launch) = 0;
  virtual void enqueue(const Launch& launch) const = 0;
  virtual void enqueue_captured_part(const Launch& /*launch*/) const {}
};

/// The keys of `infer`.
struct ProviderWishes {
  std::string name;  ///< `auto`, `cpu`, `cudnn`, `cuda` or `tensorrt`.
  bool in_halves = false;
};

/// Why a provider that is named cannot run any model, and what to do. Empty if it can.
std::string why_unusable(const std::string& provider);
/// The same for this model on any GPU. It leaves the driver alone.
std::string why_not_on_gpu(const FittedModel& model, const ProviderWishes& wishes);
/// For `doctor`.
std::vector<Finding> diagnose_providers();

/// Chooses one, and gets it ready. It is in `provider` before the sizes of job are settled, so that
/// its needs count. Throws, with the cause, if none gives the right results.
void open_provider(std::unique_ptr<Provider>& provider,
                   const std::shared_ptr<const FittedModel>& model, const ProviderWishes& wishes,
                   OpenContext& context);

}  // namespace penstock
