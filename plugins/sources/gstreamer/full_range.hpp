#pragma once

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// Many cameras declare the full range of levels in H.264 or H.265, and nothing else of their
/// colours. GStreamer's parsers then report nothing, and of its decoders only libav's look for
/// themselves. This puts the range in the caps that any `decoder` gives.
void pass_on_full_range(Playback& playback, GstElement* decoder);

}  // namespace penstock::gst
