#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace penstock {

/// Base of objects that go back to a pool when their last `Ref` goes. Unlike a shared pointer's,
/// the count needs no allocation each time the object is lent out.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

 protected:
  /// Runs on whichever thread drops the last reference. It may delete the object.
  virtual void recycle() noexcept = 0;

 private:
  template <class T>
  friend class Ref;

  std::atomic<std::uint32_t> references_{0};
};

template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* object) : object_(object) {
    if (object_) base()->references_.fetch_add(1, std::memory_order_relaxed);
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { reset(); }

  void reset() noexcept {
    if (object_ && base()->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      base()->recycle();
    }
    object_ = nullptr;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Counted* base() const { return object_; }

  T* object_ = nullptr;
};

}  // namespace penstock
