#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "pipeline/api/decoding.hpp"
#include "pipeline/memory/slot_pool.hpp"

namespace penstock {

/// A device's `PictureMemory`: a pool of slots for each size of picture that is in use.
class PicturePool final : public PictureMemory {
 public:
  /// `budget` is that of the arena `device`.
  PicturePool(std::shared_ptr<Arena> pinned, std::shared_ptr<Arena> device,
              std::shared_ptr<Budget> budget);

  Ref<Slot> lend(std::size_t bytes, bool on_device) override;
  std::shared_ptr<void> reserve(std::size_t bytes) override;
  /// Gives idle slots to the arenas now, and the others as they come back.
  void release();

 private:
  std::shared_ptr<SlotPool> pool_for(std::size_t bytes, bool on_device);

  const std::shared_ptr<Arena> pinned_;
  const std::shared_ptr<Arena> device_;
  const std::shared_ptr<Budget> budget_;
  std::mutex mutex_;
  std::map<std::pair<bool, std::size_t>, std::shared_ptr<SlotPool>> pools_;
};

}  // namespace penstock
