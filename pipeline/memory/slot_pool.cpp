#include "pipeline/memory/slot_pool.hpp"

#include <algorithm>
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
  Pooled(std::shared_ptr<Block> slab, std::span<std::byte> part, std::shared_ptr<Returned> home)
      : room(part), slab_(std::move(slab)), home_(std::move(home)) {}

  static void delete_list(Pooled* slot) {
    while (slot) delete std::exchange(slot, slot->next);
  }

  void read(const std::byte* from, std::span<std::byte> to) const override {
    slab_->read(from, to);
  }

  Pooled* next = nullptr;
  std::span<std::byte> room;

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

  std::shared_ptr<Block> slab_;
  std::shared_ptr<Returned> home_;
};

SlotPool::SlotPool(std::shared_ptr<Arena> arena)
    : arena_(std::move(arena)), returned_(std::make_shared<Returned>()) {}

SlotPool::~SlotPool() {
  close();
}

Ref<Slot> SlotPool::acquire(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  while (true) {
    if (!idle_ && !closed_) take_returned();
    if (!idle_) add_slab(bytes);
    Pooled* slot = std::exchange(idle_, idle_->next);
    if (slot->room.size() >= bytes && slot->room.size() <= 2 * bytes + kMemoryAlign) {
      slot->memory = slot->room.first(bytes);
      return Ref<Slot>(slot);
    }
    delete slot;
  }
}

/// The stack has the latest on top, so this restores the order in which they came back.
void SlotPool::take_returned() {
  auto* slot = static_cast<Pooled*>(returned_->top.exchange(nullptr, std::memory_order_acquire));
  while (slot) {
    Pooled* below = std::exchange(slot->next, idle_);
    idle_ = std::exchange(slot, below);
  }
}

void SlotPool::add_slab(std::size_t bytes) {
  constexpr std::size_t kSlabBytes = std::size_t{512} << 10;
  constexpr std::size_t kMaxSlabSlots = 64;
  const std::size_t stride = round_up(std::max<std::size_t>(bytes, 1), kMemoryAlign);
  const std::size_t count =
      closed_ ? 1 : std::clamp<std::size_t>(kSlabBytes / stride, 1, kMaxSlabSlots);
  const auto slab = std::make_shared<Block>(arena_->take(count * stride));
  for (std::size_t place = count; place-- > 0;) {
    auto* slot = new Pooled(slab, {slab->data() + place * stride, stride}, returned_);
    slot->next = std::exchange(idle_, slot);
  }
}

void SlotPool::release_idle() {
  const std::lock_guard lock(mutex_);
  if (!closed_) take_returned();
  Pooled::delete_list(std::exchange(idle_, nullptr));
}

void SlotPool::close() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true)) return;
  Pooled::delete_list(std::exchange(idle_, nullptr));
  Pooled::delete_list(static_cast<Pooled*>(returned_->top.exchange(returned_.get())));
}

}  // namespace penstock
