#pragma once

#include <algorithm>

#include "kernels/signal/samples.hpp"

namespace penstock::kernels {

/// A place between samples, or a step from one such to the next, has this many bits of fraction.
inline constexpr int kFractionBits = 32;
inline constexpr std::int64_t kOneSample = std::int64_t{1} << kFractionBits;

/// Follows a window along one source's stream, on the host, and tells each item where it stands.
class Slider {
 public:
  Slider() = default;
  /// After a restart the first window ends at sample `first_end`, and another every `step`, which
  /// is in parts of `kOneSample`.
  Slider(int span, std::int64_t step, int first_end)
      : span_(span), step_(step), first_end_(first_end) {}

  bool has_windows_of(const Slider& other) const {
    return span_ == other.span_ && step_ == other.step_;
  }

  /// For each item in order, once its `BlockEntry` is filled in. Returns how far past `first_end`
  /// its first window falls.
  std::uint32_t advance(StreamEntry& entry) {
    if (entry.restarts) {
      next_end_ = first_end_ * kOneSample;
      kept_ = 0;
      position_ = 0;
    }
    const auto fraction = static_cast<std::uint32_t>(next_end_);
    const std::int64_t left = entry.length * kOneSample - next_end_;
    entry.position = position_;
    entry.first_end = static_cast<int>(next_end_ >> kFractionBits);
    entry.windows = left > 0 ? static_cast<int>((left + step_ - 1) / step_) : 0;
    entry.kept = kept_;
    position_ += entry.length;
    next_end_ = entry.windows * step_ - left;
    const auto next_sample = static_cast<int>(next_end_ >> kFractionBits);
    entry.keep = kept_ = std::clamp(span_ - 1 - next_sample, 0, kept_ + entry.length);
    return fraction;
  }

 private:
  int span_ = 1;
  std::int64_t step_ = kOneSample;
  int first_end_ = 0;
  std::int64_t position_ = 0;
  std::int64_t next_end_ = 0;  ///< From the start of the next item.
  int kept_ = 0;
};

}  // namespace penstock::kernels
