#include "plugins/sources/video/packet_formats.hpp"

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/video/frame_format.hpp"

namespace penstock::gst {

using media::Codec;

std::optional<PacketFormat> packet_format_of(const GstCaps* caps) {
  if (!caps || gst_caps_get_size(caps) == 0) return std::nullopt;
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const std::string_view type = gst_structure_get_name(fields);
  if (type == "video/x-h264") {
    return {{Codec::h264, "h264parse", "video/x-h264,stream-format=byte-stream,alignment=au"}};
  }
  if (type == "video/x-h265") {
    return {{Codec::h265, "h265parse", "video/x-h265,stream-format=byte-stream,alignment=au"}};
  }
  if (type == "video/x-av1") {
    return {{Codec::av1, "av1parse", "video/x-av1,stream-format=obu-stream,alignment=tu"}};
  }
  if (type == "video/x-vp8") return {{Codec::vp8}};
  if (type == "video/x-vp9") return {{Codec::vp9}};
  if (type == "image/jpeg") return {{Codec::jpeg}};
  if (type != "video/mpeg") return std::nullopt;
  int version = 2;
  gst_structure_get_int(fields, "mpegversion", &version);
  if (version == 4) return {{Codec::mpeg4, "mpeg4videoparse", "video/mpeg"}};
  return {{version == 1 ? Codec::mpeg1 : Codec::mpeg2, "mpegvideoparse", "video/mpeg"}};
}

media::Coding coding_of(const GstCaps* caps, Codec codec) {
  const GstStructure* fields = gst_caps_get_structure(caps, 0);
  const auto [width, height] = size_of(fields);
  const gchar* interlacing = gst_structure_get_string(fields, "interlace-mode");
  const GstVideoColorimetry tagged = tagged_colors(fields);
  return {.codec = codec,
          .width = static_cast<std::uint32_t>(std::max(width, 0)),
          .height = static_cast<std::uint32_t>(std::max(height, 0)),
          .is_interlaced = interlacing && !g_str_equal(interlacing, "progressive"),
          .matrix = matrix_of(tagged),
          .full_range = tagged.range == GST_VIDEO_COLOR_RANGE_0_255};
}

std::string headers_of(const GstCaps* caps, Codec codec) {
  if (codec != Codec::mpeg1 && codec != Codec::mpeg2 && codec != Codec::mpeg4) return "";
  const GValue* value = gst_structure_get_value(gst_caps_get_structure(caps, 0), "codec_data");
  if (!value || !GST_VALUE_HOLDS_BUFFER(value)) return "";
  GstBuffer* buffer = gst_value_get_buffer(value);
  std::string bytes(gst_buffer_get_size(buffer), '\0');
  gst_buffer_extract(buffer, 0, bytes.data(), bytes.size());
  return bytes;
}

std::string caps_for_recording(const GstCaps* caps, std::uint32_t width, std::uint32_t height) {
  const Handle<GstCaps> own(gst_caps_copy(caps));
  GstStructure* fields = gst_caps_get_structure(own.get(), 0);
  if (gst_structure_has_name(fields, "image/jpeg")) {
    gst_structure_set(fields, "width", G_TYPE_INT, static_cast<int>(width), "height", G_TYPE_INT,
                      static_cast<int>(height), nullptr);
    if (!gst_structure_has_field(fields, "framerate")) {
      gst_structure_set(fields, "framerate", GST_TYPE_FRACTION, 0, 1, nullptr);
    }
  }
  return Handle<gchar>(gst_caps_to_string(own.get())).get();
}

}  // namespace penstock::gst

namespace penstock {

std::string caps_for_recording(const media::Coding& coding, std::int64_t frame_ns) {
  using media::Codec;
  const Codec codec = coding.codec;
  const std::string type =
      codec == Codec::jpeg ? "image/jpeg" : concat("video/x-", name_of(coding));
  const char* form = codec == Codec::h264 || codec == Codec::h265
                         ? ",stream-format=byte-stream,alignment=au"
                     : codec == Codec::av1 ? ",stream-format=obu-stream,alignment=tu"
                                           : "";
  int frames = 0;
  int seconds = 1;
  if (frame_ns > 0) gst_util_double_to_fraction(1 / to_seconds(frame_ns), &frames, &seconds);
  return concat(type, form, ",width=", coding.width, ",height=", coding.height,
                ",framerate=", frames, '/', seconds);
}

}  // namespace penstock
