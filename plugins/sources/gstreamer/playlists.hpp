#pragma once

#include <gst/gst.h>

#include "plugins/sources/gstreamer/input.hpp"

// HLS, DASH and Smooth Streaming, whose demuxers open whatever URIs a playlist names.

namespace penstock::gst {

/// Has `uridecodebin` choose demuxers that it can run, and keeps them from fetching keys and
/// further playlists from anywhere but the web. Once, after GStreamer has started.
void set_up_playlists();

bool reads_playlists(GstElement* element);

/// For a new pad of such a demuxer: whether its playlist is still growing. Throws `SourceError` if
/// the input's playlist was so before and has now been closed, since its frames have been taken.
bool is_live_playlist(GstPad* pad, const Input& input);

/// If `element` is a source that does not read the web, it will fail to start. Returns whether so.
bool bar_unless_web(GstElement* element);

}  // namespace penstock::gst
