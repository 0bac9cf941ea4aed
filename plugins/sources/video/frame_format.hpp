#pragma once

#include <gst/video/video.h>

#include <optional>

#include "pipeline/api/item.hpp"
#include "plugins/sources/gstreamer/handles.hpp"

// From GStreamer's descriptions of a picture to ours.

namespace penstock::gst {

/// A mask of `GstVideoFormatFlags`.
inline constexpr int kAllFamilies =
    GST_VIDEO_FORMAT_FLAG_YUV | GST_VIDEO_FORMAT_FLAG_RGB | GST_VIDEO_FORMAT_FLAG_GRAY;

/// The formats of `families` that need no conversion.
Handle<GstCaps> accepted_caps(int families);

/// A side that the caps do not state is 0.
struct StatedSize {
  int width = 0;
  int height = 0;
};

StatedSize size_of(const GstStructure* fields);

/// All unknown if the caps have no tag.
GstVideoColorimetry tagged_colors(const GstStructure* fields);
std::optional<ColorMatrix> matrix_of(const GstVideoColorimetry& tagged);

/// Throws `SourceError` if `caps`, raw or compressed, give a size past the limit.
void check_size(const GstCaps* caps);

/// Throws `SourceError` if `caps` are not those of a picture, or of one past the size limit.
GstVideoInfo video_info_of(const GstCaps* caps);

/// For one of `accepted_caps`. The orientation is left upright.
FrameFormat frame_format_of(const GstCaps* caps);

/// `orientation`, followed by a clockwise turn.
Orientation turned(Orientation orientation, int degrees);

/// From a tag event. It leaves `orientation` as it is if the tags have none.
void read_orientation(GstEvent* event, Orientation& orientation);

/// Sets `data`, `bytes` and `planes` for a frame in `memory`, which is laid out as `meta` says if
/// there is one, and else as `info` does. False if the planes do not lie within it.
bool locate_planes(std::span<const std::byte> memory, const GstVideoInfo& info,
                   const GstVideoMeta* meta, Item& item);

}  // namespace penstock::gst
