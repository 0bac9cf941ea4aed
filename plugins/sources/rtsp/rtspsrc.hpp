#pragma once

#include <gst/gst.h>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::rtsp {

/// Makes up for what GStreamer's own client lacks, where it is used: for UDP, and in a `launch`.
/// Packets are renumbered before its jitter buffer and stamped by the camera's clock after it, and
/// a session over TCP is kept alive. Call it before the element starts.
void set_up_rtspsrc(gst::Playback& playback, GstElement* rtspsrc, bool is_in_launch);

}  // namespace penstock::rtsp
