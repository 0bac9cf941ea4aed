#pragma once

#include <memory>

#include "pipeline/api/stage.hpp"
#include "pipeline/device/device.hpp"

namespace penstock::test {

/// Each piece is an allocation of its own, so that compute-sanitizer sees an overrun.
class PlainMemory final : public DeviceMemory {
 public:
  explicit PlainMemory(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  std::shared_ptr<std::byte> take(std::size_t bytes) override {
    return {device_->allocate(MemoryKind::device, round_up(bytes + 1, kMemoryAlign)),
            [device = device_](std::byte* own) { device->free(MemoryKind::device, own); }};
  }
  std::shared_ptr<void> reserve(std::size_t /*bytes*/) override { return nullptr; }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace penstock::test
