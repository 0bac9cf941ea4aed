#pragma once

#include <gst/gst.h>

#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// For a hardware decoder that a `launch` names, before it sees any data. One of NVIDIA's gets the
/// primary context of the pipeline's `gpu`, since a context of its own costs hundreds of MiB.
void set_up_named_nvdec(Playback& playback, GstElement* decoder, std::optional<int> gpu);

}  // namespace penstock::gst
