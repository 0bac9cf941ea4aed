#pragma once

#include <gst/gst.h>

#include <optional>
#include <string>

#include "plugins/media/packets/coded_frame.hpp"

// Between GStreamer's descriptions of compressed video and ours.

namespace penstock::gst {

/// What the pool decodes. GStreamer reads these only up to their parser.
inline constexpr const char* kPacketCaps =
    "video/x-h264; video/x-h265; video/x-vp8; video/x-vp9; video/x-av1; image/jpeg;"
    "video/mpeg, mpegversion=(int){1, 2, 4}, systemstream=(boolean)false";

struct PacketFormat {
  media::Codec codec;
  /// The element that cuts it into frames, and the form that it must give. Null if it needs none.
  const char* parser = nullptr;
  const char* parsed_caps = nullptr;
};

/// Nothing if the pool does not decode it.
std::optional<PacketFormat> packet_format_of(const GstCaps* caps);

media::Coding coding_of(const GstCaps* caps, media::Codec codec);

/// The parameter sets, of the codecs whose parser leaves them out of the stream.
std::string headers_of(const GstCaps* caps, media::Codec codec);

/// For `Packet`. A muxer needs a JPEG's size and some rate, which a camera's caps lack.
std::string caps_for_recording(const GstCaps* caps, std::uint32_t width, std::uint32_t height);

}  // namespace penstock::gst

namespace penstock {

/// For `Packet`, where GStreamer has not read the stream. `frame_ns` is 0 if it is not known.
std::string caps_for_recording(const media::Coding& coding, std::int64_t frame_ns);

}  // namespace penstock
