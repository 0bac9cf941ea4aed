#include "pipeline/memory/arena.hpp"

#include <algorithm>
#include <iomanip>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"

namespace penstock {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{32} << 20;
/// Smaller blocks often last as long as their source, and one of them would keep a whole chunk of a
/// rush's frames from going back. So they have chunks of their own while there is room.
constexpr std::size_t kLeastFrameBytes = std::size_t{1} << 20;

}  // namespace

std::string mebibytes(std::size_t bytes) {
  return concat(std::fixed, std::setprecision(1), static_cast<double>(bytes) / (1 << 20), " MiB");
}

bool Budget::take(std::size_t bytes, std::size_t spare_bytes) {
  std::size_t used = used_bytes;
  do {
    if (bytes + spare_bytes > limit_bytes - used) return false;
  } while (!used_bytes.compare_exchange_weak(used, used + bytes));
  return true;
}

void Block::read(const std::byte* from, std::span<std::byte> to) const {
  const Arena& arena = *memory_.get_deleter().arena;
  if (arena.kind_ == MemoryKind::device) return arena.device_->read(from, to);
  std::copy_n(from, to.size(), to.data());
}

void Block::GiveBack::operator()(std::byte* memory) const noexcept {
  arena->give_back(memory, bytes);
}

Arena::Arena(std::shared_ptr<Device> device, MemoryKind kind, std::shared_ptr<Budget> budget)
    : device_(std::move(device)), kind_(kind), budget_(std::move(budget)) {}

Arena::~Arena() {
  free_unused_chunks();
}

Block Arena::take(std::size_t bytes) {
  bytes = round_up(std::max<std::size_t>(bytes, 1), kMemoryAlign);
  std::byte* memory = take_free(bytes, false);
  // A whole number of such blocks, so that frames of one size leave no remnants.
  if (!memory) memory = take_new(bytes, std::max<std::size_t>(kChunkBytes / bytes, 1) * bytes);
  if (!memory) memory = take_free(bytes, true);
  if (!memory) {
    free_unused_chunks();
    memory = take_new(bytes, bytes);
  }
  if (!memory) {
    const std::size_t used = budget_->used_bytes;
    throw OutOfMemory(concat(
        "no room for ", mebibytes(bytes), " of ", kind_ == MemoryKind::pinned ? "pinned" : "device",
        " memory: ", mebibytes(used), " are in use",
        used + bytes > budget_->limit_bytes
            ? concat(", and ", budget_->key, " is ", budget_->limit_bytes >> 20)
            : concat(", and ", device_->id(), " gives no more")));
  }
  lent_bytes_ += bytes;
  Block block;
  block.memory_ = {memory, Block::GiveBack{shared_from_this(), bytes}};
  return block;
}

/// The best fit, so that small blocks do not break up the ranges that frames need.
std::byte* Arena::take_free(std::size_t bytes, bool from_any_chunk) {
  const std::lock_guard lock(mutex_);
  auto best = free_.end();
  for (auto range = free_.begin(); range != free_.end(); ++range) {
    if (range->second < bytes || (best != free_.end() && range->second >= best->second)) continue;
    const Chunk& chunk = std::prev(chunks_.upper_bound(range->first))->second;
    if (from_any_chunk || chunk.is_for_frames == (bytes >= kLeastFrameBytes)) best = range;
  }
  if (best == free_.end()) return nullptr;
  const auto [memory, size] = *best;
  free_.erase(best);
  if (size > bytes) free_.emplace(memory + bytes, size - bytes);
  return memory;
}

std::byte* Arena::take_new(std::size_t bytes, std::size_t chunk_bytes) {
  if (!budget_->take(chunk_bytes)) return nullptr;

  // Slow, so outside the lock. The spare end keeps two chunks' blocks from being adjacent: one copy
  // may span blocks that are, but it must not span two allocations.
  std::byte* chunk = device_->allocate(kind_, chunk_bytes + kMemoryAlign);
  if (!chunk) {
    budget_->used_bytes -= chunk_bytes;
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  chunks_.emplace(chunk, Chunk{chunk_bytes, bytes >= kLeastFrameBytes});
  if (chunk_bytes > bytes) free_.emplace(chunk + bytes, chunk_bytes - bytes);
  return chunk;
}

std::size_t Arena::unlent_bytes() {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [start, size] : free_) bytes += size;
  return bytes;
}

bool Arena::free_chunks(std::int64_t since_ns, std::size_t most) {
  // Whoever is short of memory waits for a chunk that is still being freed.
  const std::lock_guard freeing(freeing_mutex_);
  Ranges unused;
  std::unique_lock lock(mutex_);
  std::erase_if(chunks_, [&](const auto& entry) {
    const auto& [start, chunk] = entry;
    if (unused.size() == most || chunk.used_ns > since_ns) return false;
    const auto range = free_.find(start);
    if (range == free_.end() || range->second != chunk.bytes) return false;
    unused.insert(free_.extract(range));
    return true;
  });
  lock.unlock();  // Freeing may wait for the whole device, which those who give back must not.
  for (const auto& [chunk, bytes] : unused) {
    device_->free(kind_, chunk);
    budget_->used_bytes -= bytes;
  }
  return !unused.empty();
}

void Arena::give_back(std::byte* memory, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto join_next = [this](Ranges::iterator range) {
    const auto next = std::next(range);
    if (next == free_.end() || range->first + range->second != next->first) return;
    range->second += next->second;
    free_.erase(next);
  };
  const auto range = free_.emplace(memory, bytes).first;
  join_next(range);
  if (range != free_.begin()) join_next(std::prev(range));
  std::prev(chunks_.upper_bound(memory))->second.used_ns = steady_ns();
  lent_bytes_ -= bytes;
}

}  // namespace penstock
