#include "pipeline/memory/slot_pool.hpp"

#include <atomic>
#include <utility>

namespace penstock {

/// A stack that is only ever emptied whole, which spares it the ABA problem. Once the pool has
/// closed, `top` points at the stack itself.
struct alignas(64) SlotPool::Returned {
  std::atomic<void*> top{nullptr};
};

class SlotPool::Pooled final : public Slot {
 public:
  Pooled(Block own, std::shared_ptr<Returned> home)
      : block(std::move(own)), home_(std::move(home)) {}

  static void delete_list(Pooled* slot) {
    while (slot) delete std::exchange(slot, slot->next);
  }

  Pooled* next = nullptr;
  Block block;

 private:
  void recycle() noexcept override {
    Returned& home = *home_;
    void* top = home.top.load(std::memory_order_relaxed);
    do {
      if (top == &home) {
        delete this;
        return;
      }
      next = static_cast<Pooled*>(top);
    } while (!home.top.compare_exchange_weak(top, this, std::memory_order_release,
                                             std::memory_order_relaxed));
  }

  std::shared_ptr<Returned> home_;
};

SlotPool::SlotPool(std::shared_ptr<Arena> arena)
    : arena_(std::move(arena)), returned_(std::make_shared<Returned>()) {}

SlotPool::~SlotPool() {
  close();
}

Ref<Slot> SlotPool::acquire(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  Pooled* slot = nullptr;
  while (!slot && !closed_) {
    if (!idle_) {
      idle_ = static_cast<Pooled*>(returned_->top.exchange(nullptr, std::memory_order_acquire));
    }
    if (!idle_) break;
    slot = std::exchange(idle_, idle_->next);
    const std::size_t size = slot->block.size();
    if (size < bytes || size > 2 * bytes + kMemoryAlign) delete std::exchange(slot, nullptr);
  }
  if (!slot) slot = new Pooled(arena_->take(bytes), returned_);
  slot->memory = {slot->block.data(), bytes};
  return Ref<Slot>(slot);
}

void SlotPool::close() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true)) return;
  Pooled::delete_list(std::exchange(idle_, nullptr));
  Pooled::delete_list(static_cast<Pooled*>(returned_->top.exchange(returned_.get())));
}

}  // namespace penstock
