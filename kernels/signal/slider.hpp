#pragma once

#include <algorithm>

#include "kernels/signal/samples.hpp"

namespace penstock::kernels {

/// Follows a window along one source's stream, on the host, and tells each item where it stands.
class Slider {
 public:
  Slider() = default;
  /// After a restart the first window ends at sample `first_end`, and another every `step`.
  Slider(int span, int step, int first_end) : span_(span), step_(step), first_end_(first_end) {}

  bool has_windows_of(const Slider& other) const {
    return span_ == other.span_ && step_ == other.step_;
  }

  /// For each item in order, once its `BlockEntry` is filled in.
  void advance(StreamEntry& entry) {
    if (entry.restarts) {
      next_end_ = first_end_;
      kept_ = 0;
    }
    entry.position = position_;
    entry.first_end = next_end_;
    entry.windows = entry.length > next_end_ ? divide_up(entry.length - next_end_, step_) : 0;
    entry.kept = kept_;
    position_ += entry.length;
    next_end_ += entry.windows * step_ - entry.length;
    entry.keep = kept_ = std::clamp(span_ - 1 - next_end_, 0, kept_ + entry.length);
  }

 private:
  int span_ = 1;
  int step_ = 1;
  int first_end_ = 0;
  std::uint32_t position_ = 0;
  int next_end_ = 0;  ///< From the start of the next item.
  int kept_ = 0;
};

}  // namespace penstock::kernels
