#pragma once

#include <cstdint>
#include <utility>

#include "pipeline/intake/source_port.hpp"

namespace penstock {

/// Sources in turn, linked through themselves so that queueing allocates nothing. The dispatcher's.
class SourceQueue {
 public:
  bool empty() const { return size_ == 0; }
  std::uint32_t size() const { return size_; }
  SourcePort& front() const { return *first_; }

  void push(SourcePort& source) {
    source.scheduled.next = nullptr;
    (empty() ? first_ : last_->scheduled.next) = &source;
    last_ = &source;
    ++size_;
  }

  void push_front(SourcePort& source) {
    if (empty()) last_ = &source;
    source.scheduled.next = std::exchange(first_, &source);
    ++size_;
  }

  SourcePort& pop() {
    --size_;
    return *std::exchange(first_, first_->scheduled.next);
  }

 private:
  SourcePort* first_ = nullptr;
  SourcePort* last_ = nullptr;
  std::uint32_t size_ = 0;
};

}  // namespace penstock
