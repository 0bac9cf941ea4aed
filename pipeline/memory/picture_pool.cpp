#include "pipeline/memory/picture_pool.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

/// The slots of a size that nobody has asked for in this time go back to the arena.
constexpr std::int64_t kKeptNs = 10 * kNsPerSecond;

}  // namespace

PicturePool::PicturePool(std::shared_ptr<Arena> pinned, std::shared_ptr<Arena> device,
                         std::shared_ptr<Budget> budget)
    : pinned_(std::move(pinned)), device_(std::move(device)), budget_(std::move(budget)) {}

Ref<Slot> PicturePool::lend(std::size_t bytes, bool on_device) {
  try {
    return pool_for(bytes, on_device)->acquire(bytes);
  } catch (const OutOfMemory&) {
    // Idle slots of other sizes may be all that is in the way.
    const std::lock_guard lock(mutex_);
    pools_.clear();
  }
  return pool_for(bytes, on_device)->acquire(bytes);
}

std::shared_ptr<SlotPool> PicturePool::pool_for(std::size_t bytes, bool on_device) {
  const std::int64_t now_ns = steady_ns();
  const std::lock_guard lock(mutex_);
  const std::pair key(on_device, bytes);
  if (!pools_.contains(key)) {
    std::erase_if(pools_, [&](const auto& each) { return now_ns - each.second.used_ns > kKeptNs; });
    pools_[key].slots = std::make_shared<SlotPool>(on_device ? device_ : pinned_);
  }
  OfOneSize& pool = pools_[key];
  pool.used_ns = now_ns;
  return pool.slots;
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
