#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "pipeline/api/item.hpp"
#include "pipeline/memory/arena.hpp"

namespace penstock {

/// Slots of about one size, such as one source's. Any thread may acquire, and slots come back from
/// any thread, in any order and without a lock. They may outlive the pool. Small ones are cut from
/// slabs and go round in order, so that consecutive items are mostly adjacent and can be uploaded
/// together.
class SlotPool {
 public:
  explicit SlotPool(std::shared_ptr<Arena> arena);
  SlotPool(const SlotPool&) = delete;
  SlotPool& operator=(const SlotPool&) = delete;
  ~SlotPool();

  /// Reuses a slot if one fits, and gives those that do not to the arena. Throws `OutOfMemory`.
  Ref<Slot> acquire(std::size_t bytes);

  /// Gives idle slots to the arena.
  void release_idle();
  /// So does this, and the others go there as they come back.
  void close();

 private:
  class Pooled;
  struct Returned;

  void take_returned();
  void add_slab(std::size_t bytes);

  std::shared_ptr<Arena> arena_;
  std::shared_ptr<Returned> returned_;
  std::mutex mutex_;
  Pooled* idle_ = nullptr;
  bool closed_ = false;
};

}  // namespace penstock
