#pragma once

#include <map>
#include <memory>
#include <string>

#include "pipeline/device/device.hpp"

namespace penstock {

/// Gives all who ask for one device the same object, and so the same dispatcher and arenas.
class Devices {
 public:
  /// `name` has passed `check_device`. Only `auto` falls back; the rest throw `DeviceError`.
  std::shared_ptr<Device> open(const std::string& name);

 private:
  std::shared_ptr<Device> choose();

  std::map<std::string, std::shared_ptr<Device>> by_name_;
};

}  // namespace penstock
