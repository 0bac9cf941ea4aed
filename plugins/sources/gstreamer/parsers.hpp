#pragma once

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// For `h264parse` and `h265parse`, before they see any data: decoding and recording can then begin
/// at whatever they call a keyframe.
void set_up_video_parser(Playback& playback, GstElement* parser);

}  // namespace penstock::gst
