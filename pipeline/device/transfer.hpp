#pragma once

#include <cstddef>
#include <cstdint>

// The two kernels at the ends of a job. They move small things across the link without the copy
// engine, which is slow for them and ignores priority. Everything they move starts on a multiple of
// kTransferAlign and is read and written up to the next one.

namespace penstock {

inline constexpr std::size_t kTransferAlign = 16;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

struct alignas(32) Copy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::size_t bytes = 0;
};

/// What a lane's two kernels keep on the device. It starts as zeros.
struct TransferState {
  /// Not in pinned memory, because a kernel that writes across the link ends later.
  std::int64_t begin_ns = 0;
  std::uint32_t blocks_done = 0;
};

/// Brings a job's table and its items from pinned memory.
struct Gather {
  Copy table;
  const Copy* items = nullptr;  ///< Pinned. Unused ones have no bytes.
  std::uint32_t max_items = 0;
  std::uint32_t blocks_per_item = 1;
  TransferState* timed = nullptr;  ///< Gets the clock, unless null.
};

/// How a lane learns that its work is done. Pinned, and on a cache line of its own.
struct alignas(64) Completion {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t ticket = 0;  ///< Written last, with release order.
};

/// Takes a job's results to pinned memory, then sets the completion.
struct WriteBack {
  const Copy* results = nullptr;  ///< In the device's copy of the table, as is `ticket`.
  std::uint32_t count = 0;
  std::size_t max_bytes = 0;
  const std::uint32_t* ticket = nullptr;
  TransferState* state = nullptr;
  Completion* completion = nullptr;
};

}  // namespace penstock
