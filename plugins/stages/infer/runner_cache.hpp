#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "plugins/stages/infer/runner.hpp"

namespace penstock {

/// Shares a model among the stages that want it at the same time. A stage is made again to check
/// each source's overrides and at each reload, and a load may take seconds.
class RunnerCache {
 public:
  /// Any thread. A file that has changed is loaded anew. Throws as `Runner` does.
  std::shared_ptr<const Runner> open(const std::string& path, int threads, const Shape& input);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Runner>> runners_;
};

}  // namespace penstock
