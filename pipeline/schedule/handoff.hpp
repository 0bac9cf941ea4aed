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

  void push(T* object) {
    slots_[next_push_ & mask()] = object;
    pushed_.store(++next_push_, std::memory_order_release);
  }

  /// Null if there is none. It looks at the other thread's count only once it has caught up.
  T* pop() {
    if (next_pop_ == known_) known_ = pushed_.load(std::memory_order_acquire);
    return next_pop_ == known_ ? nullptr : slots_[next_pop_++ & mask()];
  }

 private:
  std::size_t mask() const { return slots_.size() - 1; }

  std::vector<T*> slots_;
  alignas(64) std::atomic<std::size_t> pushed_{0};
  alignas(64) std::size_t next_push_ = 0;
  alignas(64) std::size_t next_pop_ = 0;
  std::size_t known_ = 0;
};

}  // namespace penstock
