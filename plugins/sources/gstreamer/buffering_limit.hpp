#pragma once

#include <gst/gst.h>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// Depayloaders, parsers and demuxers collect bytes until a frame is whole, however many that
/// takes. If `element` is such a one, the playback fails once it has taken too many and given
/// nothing out. Any track's output counts, and what the element reads from a file by itself does
/// not. Call it before the element starts.
void limit_buffering(Playback& playback, GstElement* element);

}  // namespace penstock::gst
