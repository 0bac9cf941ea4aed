#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "plugins/models/fitted_model.hpp"

namespace penstock {

/// Throws `SettingError`, for `model`, unless it is a regular file.
void check_is_file(const std::string& path);

/// Shares a model among the stages that want it at the same time. A stage is made again to check
/// each source's overrides and at each reload, and a load may take seconds.
class ModelCache {
 public:
  /// Any thread. A file that has changed is loaded anew. Throws as `FittedModel` does.
  std::shared_ptr<const FittedModel> open(const std::string& path, int threads, const Shape& input);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const FittedModel>> models_;
};

}  // namespace penstock
