#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <vector>

namespace penstock {

/// Passes pointers from one thread to one other, without a lock. It is sized for all the objects
/// that there are, so it is never full.
template <class T>
class Handoff {
 public:
  explicit Handoff(std::size_t objects) : slots_(std::bit_ceil(objects)) {}

  void push(T* object) { slots_[pushed_++ & mask()].store(object, std::memory_order_release); }

  /// Null if there is none.
  T* pop() {
    auto& slot = slots_[popped_ & mask()];
    T* object = slot.load(std::memory_order_acquire);
    if (object) {
      slot.store(nullptr, std::memory_order_relaxed);
      ++popped_;
    }
    return object;
  }

 private:
  std::size_t mask() const { return slots_.size() - 1; }

  std::vector<std::atomic<T*>> slots_;
  alignas(64) std::size_t pushed_ = 0;
  alignas(64) std::size_t popped_ = 0;
};

}  // namespace penstock
