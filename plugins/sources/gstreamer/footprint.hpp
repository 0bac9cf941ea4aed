#pragma once

#include <gst/gst.h>

#include <atomic>
#include <cstdint>

namespace penstock::gst {

class Playback;
struct Input;

/// The threads and file descriptors of one playback, charged element by element as each is added.
/// A charge is given back when its element is destroyed. Any thread may use it.
class Footprint {
 public:
  /// For an element that is in its bin and has not started. One that does not fit is kept from
  /// starting, and then this throws `SourceError`.
  void charge(Playback& playback, const Input& input, GstElement* element);

 private:
  void take(GstElement* element, std::uint64_t threads, std::uint64_t descriptors);

  std::atomic<bool> has_begun_ = false;
};

}  // namespace penstock::gst
