#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>

#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {

/// Where a source's own thread waits: for a pipeline's messages, and for whatever else wakes it.
/// Unlike a bus's own queue, it needs no file descriptors.
class Inbox {
 public:
  /// Starts GStreamer, and makes a pipeline whose messages come here. This outlives its threads.
  Handle<GstElement> make_pipeline();

  /// Any thread.
  void wake();
  /// Null if it was woken, or if the time ran out.
  Handle<GstMessage> wait(std::int64_t timeout_ns);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Handle<GstMessage>> messages_;
  bool is_woken_ = false;
};

}  // namespace penstock::gst
