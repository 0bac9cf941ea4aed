#include "plugins/sources/gstreamer/full_range.hpp"

#include <gst/video/video.h>

#include <atomic>
#include <memory>
#include <string>

#include "plugins/media/packets/sequence_header.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

using media::Codec;

/// Parameter sets come before the picture.
constexpr std::size_t kSearchedBytes = 4096;

std::string start_of(GstBuffer* buffer) {
  std::string bytes(kSearchedBytes, '\0');
  bytes.resize(gst_buffer_extract(buffer, 0, bytes.data(), bytes.size()));
  return bytes;
}

/// Follows a decoder's input, on the thread that feeds it. Any thread may ask `is_full`.
class Declared {
 public:
  void read(const GstCaps* caps) {
    const GstStructure* fields = gst_caps_get_structure(caps, 0);
    in_keyframes_.reset();
    const bool is_h264 = gst_structure_has_name(fields, "video/x-h264");
    if (!is_h264 && !gst_structure_has_name(fields, "video/x-h265")) return;
    const Codec codec = is_h264 ? Codec::h264 : Codec::h265;
    const GValue* codec_data = gst_structure_get_value(fields, "codec_data");
    if (gst_structure_has_field(fields, "colorimetry")) {
      is_full_ = false;  // The decoder passes that on itself.
    } else if (codec_data && GST_VALUE_HOLDS_BUFFER(codec_data)) {
      is_full_ =
          full_range_in_codec_data(codec, start_of(gst_value_get_buffer(codec_data))) == true;
    } else {
      in_keyframes_ = codec;
    }
  }

  void read(GstBuffer* packet) {
    if (!in_keyframes_ || !is_keyframe(packet)) return;
    is_full_ = full_range_in_stream(*in_keyframes_, start_of(packet)).value_or(is_full_);
  }

  bool is_full() const { return is_full_; }

 private:
  std::optional<Codec> in_keyframes_;
  std::atomic<bool> is_full_ = false;
};

GstEvent* with_full_range(const GstCaps* given) {
  const Handle<GstCaps> caps(gst_caps_copy(given));
  GstStructure* fields = gst_caps_get_structure(caps.get(), 0);
  GstVideoColorimetry colors{};
  gst_video_colorimetry_from_string(&colors, gst_structure_get_string(fields, "colorimetry"));
  colors.range = GST_VIDEO_COLOR_RANGE_0_255;
  const Handle<gchar> text(gst_video_colorimetry_to_string(&colors));
  gst_structure_set(fields, "colorimetry", G_TYPE_STRING, text.get(), nullptr);
  return gst_event_new_caps(caps.get());
}

}  // namespace

void pass_on_full_range(Playback& playback, GstElement* decoder) {
  const auto declared = std::make_shared<Declared>();
  const Handle<GstPad> input = pad_of(decoder, "sink");
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                 [declared](GstPadProbeInfo* info) {
                   GstEvent* event = gst_pad_probe_info_get_event(info);
                   if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) declared->read(caps_of(event));
                   return GST_PAD_PROBE_OK;
                 });
  playback.probe(input.get(), GST_PAD_PROBE_TYPE_BUFFER, [declared](GstPadProbeInfo* info) {
    declared->read(gst_pad_probe_info_get_buffer(info));
    return GST_PAD_PROBE_OK;
  });
  playback.probe(pad_of(decoder, "src").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
                 [declared](GstPadProbeInfo* info) {
                   GstEvent* event = gst_pad_probe_info_get_event(info);
                   if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS && declared->is_full()) {
                     info->data = with_full_range(caps_of(event));
                     gst_event_unref(event);
                   }
                   return GST_PAD_PROBE_OK;
                 });
}

}  // namespace penstock::gst
