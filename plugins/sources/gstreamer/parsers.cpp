#include "plugins/sources/gstreamer/parsers.hpp"

#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"

namespace penstock::gst {
namespace {

/// Each keyframe then brings them.
void repeat_parameter_sets(GstElement* parser) {
  set_default(parser, "config-interval", "-1");
}

/// A parser that moves the parameter sets from the caps into the stream puts them before its first
/// frame, and then calls that a keyframe whatever it is.
void keep_first_frame_as_it_is(Playback& playback, GstElement* parser) {
  const auto on_input = [&playback, parser](GstPadProbeInfo* first) {
    const GstBuffer* given = gst_pad_probe_info_get_buffer(first);
    if (is_keyframe(given) || !GST_BUFFER_PTS_IS_VALID(given)) return GST_PAD_PROBE_REMOVE;
    playback.probe(pad_of(parser, "src").get(), GST_PAD_PROBE_TYPE_BUFFER,
                   [pts = given->pts](GstPadProbeInfo* info) {
                     GstBuffer* parsed = gst_pad_probe_info_get_buffer(info);
                     if (parsed->pts != pts) return GST_PAD_PROBE_REMOVE;
                     info->data = parsed = gst_buffer_make_writable(parsed);
                     GST_BUFFER_FLAG_SET(parsed, GST_BUFFER_FLAG_DELTA_UNIT);
                     return GST_PAD_PROBE_REMOVE;
                   });
    return GST_PAD_PROBE_REMOVE;
  };
  playback.probe(pad_of(parser, "sink").get(), GST_PAD_PROBE_TYPE_BUFFER, on_input);
}

}  // namespace

void set_up_video_parser(Playback& playback, GstElement* parser) {
  keep_first_frame_as_it_is(playback, parser);
  if (factory_of(parser) == "h264parse") return repeat_parameter_sets(parser);
  playback.probe(
      pad_of(parser, "src").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
      [parser](GstPadProbeInfo* info) {
        // Not if the caps hold them. With x265's SEI in there, it would ruin the first frame.
        GstEvent* event = gst_pad_probe_info_get_event(info);
        if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS &&
            !gst_structure_has_field(gst_caps_get_structure(caps_of(event), 0), "codec_data")) {
          repeat_parameter_sets(parser);
        }
        return GST_PAD_PROBE_OK;
      });
}

}  // namespace penstock::gst
