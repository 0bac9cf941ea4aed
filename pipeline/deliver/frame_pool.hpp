#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "pipeline/api/record.hpp"

namespace penstock {

/// A handle from the heap, for those whose number is bounded in another way.
inline Ref<Frame> make_frame(const Item& item, const FrameFormat& format) {
  struct Lone final : Frame {
    void recycle() noexcept override { delete this; }
  };
  Ref<Frame> frame(new Lone);
  frame->item = item;
  frame->format = format;
  return frame;
}

/// The frame handles of one consumer. Their number is its cap: a slow one goes without pictures
/// rather than hold on to a source's slots. Any thread may lend, and the pool outlives its handles.
class FramePool {
 public:
  explicit FramePool(std::size_t size) : frames_(size) {}

  bool empty() const { return frames_.empty(); }
  std::size_t size() const { return frames_.size(); }

  /// Null if all are out.
  Ref<Frame> lend(const Item& item, const FrameFormat& format) {
    for (Pooled& frame : frames_) {
      if (frame.is_out.exchange(true, std::memory_order_acquire)) continue;
      frame.item = item;
      frame.format = format;
      return Ref<Frame>(&frame);
    }
    return {};
  }

 private:
  class Pooled final : public Frame {
   public:
    std::atomic<bool> is_out{false};

   private:
    void recycle() noexcept override {
      item.slot.reset();
      is_out.store(false, std::memory_order_release);
    }
  };

  std::vector<Pooled> frames_;
};

}  // namespace penstock
