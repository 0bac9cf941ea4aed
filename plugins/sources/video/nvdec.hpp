#pragma once

#include <gst/gst.h>

#include "pipeline/api/registry.hpp"
#include "plugins/sources/gstreamer/playback.hpp"

// GStreamer's decoders for NVIDIA's hardware, and how they get into a pipeline.

namespace penstock::gst {

/// What to do if there are none.
inline constexpr const char* kHowToGetNvdec =
    "install gstreamer1.0-plugins-bad and the driver's libnvcuvid (in a container, ask for the "
    "video capability), then delete GStreamer's cache";

/// By GStreamer's cache, which costs nothing. GStreamer must have started.
bool has_nvdec();

/// The plugin asks the driver about every codec as it loads, which takes seconds. Otherwise it
/// loads when a stream first needs it.
void load_nvdec();

/// Makes the `decodebin` try this GPU's decoders before software ones, and no other hardware.
void prefer_nvdec(const Playback& playback, GstElement* decodebin, int gpu);

/// Before the decoder sees any data.
void set_up_nvdec(Playback& playback, GstElement* decoder);

/// Lets frames in CUDA memory through `pad`, of an element that knows only host memory. If it
/// passes them on untouched they stay on the GPU, and if it converts them, it downloads them.
void admit_cuda_frames(Playback& playback, GstPad* pad);

Finding diagnose_nvdec();

}  // namespace penstock::gst
