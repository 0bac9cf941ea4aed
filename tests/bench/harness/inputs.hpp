#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "pipeline/memory/arena.hpp"
#include "tests/bench/harness/trials.hpp"

namespace penstock::bench {

Block allocate(const Context& context, MemoryKind kind, std::size_t bytes);

/// Prefilled items of one size, each in memory of its own so that no cache stands in for the link.
/// Penstock and the baselines read the same ones.
class Inputs {
 public:
  using Fill = std::function<void(std::size_t index, std::span<std::byte> memory)>;

  Inputs(const Context& context, MemoryKind kind, std::size_t count, std::size_t bytes,
         const Fill& fill);

  std::size_t count() const { return count_; }
  std::size_t bytes() const { return bytes_; }
  bool on_device() const { return on_device_; }
  const std::byte* at(std::size_t index) const { return block_.data() + index * stride(); }

 private:
  std::size_t stride() const { return round_up(bytes_, kMemoryAlign); }

  std::size_t count_;
  std::size_t bytes_;
  bool on_device_;
  Block block_;
};

}  // namespace penstock::bench
