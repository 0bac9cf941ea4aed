#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "pipeline/device/device.hpp"

namespace penstock {

class Arena;

/// The message has the numbers.
class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a group of arenas may take from their devices.
struct Budget {
  /// Counts `bytes` as used, unless that would leave less than `spare_bytes`.
  bool take(std::size_t bytes, std::size_t spare_bytes = 0);

  const char* key = "pinned_memory_mb";  ///< The setting that gives the limit.
  std::size_t limit_bytes = std::numeric_limits<std::size_t>::max();
  std::atomic<std::size_t> used_bytes{0};
};

/// Such as `1.5 MiB`.
std::string mebibytes(std::size_t bytes);

/// Owns a piece of an arena, and keeps the arena and its device alive.
class Block {
 public:
  Block() = default;

  std::byte* data() const { return memory_.get(); }
  std::size_t size() const { return memory_ ? memory_.get_deleter().bytes : 0; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }
  /// Copies some of its bytes to the host, wherever they are.
  void read(const std::byte* from, std::span<std::byte> to) const;

 private:
  friend class Arena;

  struct GiveBack {
    void operator()(std::byte* memory) const noexcept;

    std::shared_ptr<Arena> arena;
    std::size_t bytes;
  };

  std::unique_ptr<std::byte, GiveBack> memory_;
};

/// Takes memory from a device in large chunks and keeps it, because allocating stalls other
/// threads' launches and freeing may synchronise the device. Any thread may use it, though not for
/// each item: it has one lock.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  Arena(std::shared_ptr<Device> device, MemoryKind kind, std::shared_ptr<Budget> budget);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Aligned and rounded up to `kMemoryAlign`, with whatever was there before in it.
  Block take(std::size_t bytes);

  std::size_t limit_bytes() const { return budget_->limit_bytes; }
  /// In blocks now.
  std::size_t lent_bytes() const { return lent_bytes_; }
  /// What it has from the device and from the budget beside those.
  std::size_t unlent_bytes();
  /// Gives back those that hold no block, which may wait for the whole device.
  void free_unused_chunks() { free_chunks(std::numeric_limits<std::int64_t>::max(), SIZE_MAX); }
  /// The same for at most one, which has held none since `since_ns` on `steady_ns`. Returns
  /// whether there was one.
  bool free_idle_chunk(std::int64_t since_ns) { return free_chunks(since_ns, 1); }

 private:
  friend class Block;
  using Ranges = std::map<std::byte*, std::size_t>;

  struct Chunk {
    std::size_t bytes = 0;
    bool is_for_frames = false;
    std::int64_t used_ns = 0;  ///< When a block of it last came back.
  };

  bool free_chunks(std::int64_t since_ns, std::size_t most);
  std::byte* take_free(std::size_t bytes, bool from_any_chunk);
  std::byte* take_new(std::size_t bytes, std::size_t chunk_bytes);
  void give_back(std::byte* memory, std::size_t bytes);

  std::shared_ptr<Device> device_;
  MemoryKind kind_;
  std::shared_ptr<Budget> budget_;
  std::atomic<std::size_t> lent_bytes_{0};
  std::mutex freeing_mutex_;  ///< Taken before `mutex_`.
  std::mutex mutex_;
  std::map<std::byte*, Chunk> chunks_;
  Ranges free_;
};

}  // namespace penstock
