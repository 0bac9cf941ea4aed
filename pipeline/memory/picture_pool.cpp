#include "pipeline/memory/picture_pool.hpp"

#include "pipeline/api/log.hpp"

namespace penstock {

PicturePool::PicturePool(std::shared_ptr<Arena> pinned, std::shared_ptr<Arena> device,
                         std::shared_ptr<Budget> budget)
    : pinned_(std::move(pinned)), device_(std::move(device)), budget_(std::move(budget)) {}

Ref<Slot> PicturePool::lend(std::size_t bytes, bool on_device) {
  try {
    return pool_for(bytes, on_device)->acquire(bytes);
  } catch (const OutOfMemory&) {
    // Idle slots of other sizes may be all that is in the way.
    release();
  }
  return pool_for(bytes, on_device)->acquire(bytes);
}

void PicturePool::release() {
  decltype(pools_) old;  // Declared first, so that it is destroyed after the lock.
  const std::lock_guard lock(mutex_);
  old.swap(pools_);
}

std::shared_ptr<SlotPool> PicturePool::pool_for(std::size_t bytes, bool on_device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<SlotPool>& pool = pools_[{on_device, bytes}];
  if (!pool) pool = std::make_shared<SlotPool>(on_device ? device_ : pinned_);
  return pool;
}

std::shared_ptr<void> PicturePool::reserve(std::size_t bytes) {
  // A decoder that is refused gives way to software, while a picture that is refused fails its
  // source. So decoders leave a quarter.
  const std::size_t spare_bytes = budget_->limit_bytes / 4;
  // A pipeline that has gone may have left much.
  if (budget_->limit_bytes - budget_->used_bytes < bytes + spare_bytes)
    device_->free_unused_chunks();
  if (!budget_->take(bytes, spare_bytes)) {
    throw OutOfMemory(concat("no room for ", mebibytes(bytes),
                             " of device memory: ", mebibytes(budget_->used_bytes),
                             " are in use, and decoders leave a quarter of ", budget_->key,
                             ", which is ", budget_->limit_bytes >> 20));
  }
  return {nullptr, [budget = budget_, bytes](void*) { budget->used_bytes -= bytes; }};
}

}  // namespace penstock
