#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "pipeline/device/device.hpp"
#include "service/config/config.hpp"

namespace penstock {

/// Gives all who ask for one device the same object, and so the same dispatcher and arenas.
class Devices {
 public:
  /// `name` has passed `check_device`. Only `auto` falls back; the rest throw `DeviceError`.
  std::shared_ptr<Device> open(const std::string& name);
  /// The pipeline's own, or else the service's. `auto` is the CPU if a stage refuses a GPU.
  std::shared_ptr<Device> open_for(const PipelineConfig& pipeline, const ServiceConfig& service);

 private:
  std::shared_ptr<Device> choose();

  std::map<std::string, std::shared_ptr<Device>> by_name_;
  std::set<std::string> kept_on_cpu_;  ///< The pipelines of which that has been logged.
};

}  // namespace penstock
