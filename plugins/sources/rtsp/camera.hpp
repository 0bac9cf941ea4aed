#pragma once

#include <string_view>
#include <vector>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::rtsp {

/// Whether our own client reads this input over TCP, at once or after UDP has failed. Other RTSP,
/// such as UDP alone or a tunnel through HTTP, is left to `rtspsrc`.
bool is_tcp_camera(const gst::Input& input);

/// Adds the source elements for such an input to the playback, and returns them. One of them will
/// feed `decoder` the RTP of the first track of `media`. The arguments outlive the playback's run.
std::vector<GstElement*> add_camera(gst::Playback& playback, const gst::Server& server,
                                    gst::Secrets& secrets, std::string_view media,
                                    GstElement* decoder);

}  // namespace penstock::rtsp
