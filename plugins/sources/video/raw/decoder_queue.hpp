#pragma once

#include <cstdint>
#include <deque>
#include <mutex>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// A queue in front of a decoder that a live `launch` names, which the pool cannot drive. The
/// network is then read at its own pace, and what is too late is given up by the pool's rule.
class DecoderQueue {
 public:
  /// Splices the queue in. For a probe of `decoder_input` that holds the stream's first packet,
  /// which it must drop: that packet comes again through the queue.
  DecoderQueue(Playback& playback, GstPad* decoder_input, GstBuffer* first);
  DecoderQueue(const DecoderQueue&) = delete;
  DecoderQueue& operator=(const DecoderQueue&) = delete;

  /// Once for each packet that leaves the queue: whether the decoder must go without it.
  bool skips_next();

 private:
  struct Arrival {
    std::int64_t time_ns;
    bool is_keyframe;
  };

  Playback& playback_;
  std::mutex mutex_;
  std::deque<Arrival> arrivals_;
  int keyframes_ = 0;  ///< Among `arrivals_`.
  bool skipping_ = false;
};

}  // namespace penstock::gst
