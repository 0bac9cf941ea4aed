// How a playback sets up each element that turns up in its pipeline, on whichever thread adds it.

#include <gst/base/gstbasesrc.h>

#include <algorithm>
#include <thread>

#include "plugins/sources/gstreamer/buffering_limit.hpp"
#include "plugins/sources/gstreamer/footprint.hpp"
#include "plugins/sources/gstreamer/full_range.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/parsers.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/gstreamer/playlists.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/signals.hpp"
#include "plugins/sources/gstreamer/slot_allocator.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/rtsp/rtspsrc.hpp"

namespace penstock::gst {
namespace {

/// libav would start one for each core, for each source, and each thread holds frames.
constexpr unsigned kMaxDecoderThreads = 4;

/// Also for a source that will fail before it can say so itself, such as an unplugged camera.
bool is_live_source(GstElement* source) {
  if (GST_IS_BASE_SRC(source) && gst_base_src_is_live(GST_BASE_SRC(source))) return true;
  if (!GST_IS_URI_HANDLER(source)) return false;
  const gchar* const* schemes = gst_uri_handler_get_protocols(GST_URI_HANDLER(source));
  return schemes && *schemes && is_live_scheme(*schemes);
}

}  // namespace

void Playback::set_up_source(GstElement* source) {
  if (is_live_source(source)) set_live();
  server_->set_up(source);
  if (factory_of(source) == "rtspsrc") set_up_rtsp(source);

  // Data counts as a sign of life even if it gives no picture, as while a keyframe is awaited.
  const auto watch = [this](GstPad* pad) {
    probe(pad, GST_PAD_PROBE_TYPE_PUSH | GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST,
          [this](GstPadProbeInfo*) {
            progress_.note_data();
            return GST_PAD_PROBE_OK;
          });
  };
  if (const Handle<GstPad> pad = pad_of(source, "src")) watch(pad.get());
  on_signal<GstPad*>(*this, source, "pad-added", watch);
}

void Playback::set_up_rtsp(GstElement* rtsp) {
  rtsp::set_up_rtspsrc(*this, rtsp, !input_.launch.empty());
  if (!input_.launch.empty()) return;

  // The camera then sends one track, so no other can cost bandwidth or cause an error.
  const auto select = +[](GstElement*, guint number, GstCaps* caps, gpointer data) -> gboolean {
    Playback& playback = *static_cast<Playback*>(data);
    if (number == 0) playback.lacks_track_ = true;
    const GstStructure* track = gst_caps_get_structure(caps, 0);
    const gchar* media = gst_structure_get_string(track, "media");
    const gchar* encoding = gst_structure_get_string(track, "encoding-name");
    const bool fits = (media && media == playback.media_.name) || g_strcmp0(encoding, "MP2T") == 0;
    return fits && playback.lacks_track_.exchange(false);
  };
  g_signal_connect(rtsp, "select-stream", G_CALLBACK(select), this);
}

void Playback::set_up_element(GstElement* element) {
  const std::string_view factory = factory_of(element);
  set_default(element, "force-sw-decoders", "true");
  if (factory == "uridecodebin") {
    on_signal<GstElement*>(*this, element, "source-setup", [this](GstElement* source) {
      secrets_.add_properties(source);
      set_up_source(source);
    });
  }
  if (is_a(element, GST_ELEMENT_FACTORY_TYPE_DEMUXER | GST_ELEMENT_FACTORY_TYPE_PARSER)) {
    send_errors_to(pipeline_.get(), element);
  }
  if (input_.is_remote() && reads_playlists(element)) {
    on_signal<GstBin*, GstElement*>(
        *this, element, "deep-element-added", [](GstBin*, GstElement* added) {
          if (!bar_unless_web(added)) return;
          throw SourceError(SourceState::failed,
                            "the playlist names a segment that is not on HTTP");
        });
  }
  if (reads_playlists(element)) {
    on_signal<GstPad*>(*this, element, "pad-added", [this](GstPad* pad) {
      if (!is_live_playlist(pad, input_)) return;
      set_live();
      progress_.expect_segments();
    });
  }
  if (factory == "multipartdemux") {
    if (input_.is_remote()) set_live();  // Over HTTP, only the content tells a camera from a file.
    // Or else `decodebin` holds megabytes of pictures back, in case another track turns up.
    if (media_.name == "video") set_default(element, "single-stream", "true");
  }
  // Or else the first frames wait for `latency_ms`, and then overflow the ring together.
  if (factory == "rtpjitterbuffer") set_default(element, "faststart-min-packets", "1");
  if (factory == "h264parse" || factory == "h265parse") set_up_video_parser(*this, element);
  if (is_a(element, media_.decoders) && !GST_IS_BIN(element)) set_up_decoder(element);
  limit_buffering(*this, element);
  charge_for(*this, input_, element);
}

void Playback::set_up_decoder(GstElement* decoder) {
  ingest_.meter().set_decoder(std::string(factory_of(decoder)));
  if (is_a(decoder, GST_ELEMENT_FACTORY_TYPE_HARDWARE)) progress_.excuse_opening();
  probe(pad_of(decoder, "sink").get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPadProbeInfo*) {
    progress_.note_packet();
    return GST_PAD_PROBE_OK;
  });
  probe(pad_of(decoder, "sink").get(), GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
        [this](GstPadProbeInfo* info) {
          decoder_saw_end_ = GST_EVENT_TYPE(gst_pad_probe_info_get_event(info)) == GST_EVENT_EOS;
          return GST_PAD_PROBE_OK;
        });
  // Who joins a stream between keyframes would get grey pictures, with whatever moves drawn in.
  if (live_) set_default(decoder, "output-corrupt", "false");
  const unsigned threads = std::min(std::thread::hardware_concurrency(), kMaxDecoderThreads);
  set_default(decoder, "max-threads", std::to_string(threads));
  for (const ElementCallback& callback : on_decoder_) callback(decoder);
  if (is_a(decoder, GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO)) {
    pass_on_full_range(*this, decoder);
    // A video decoder keeps its pictures, to predict later ones from. Either it decodes in a slot
    // and GStreamer copies that, which the allocator counts, or it copies into the slot itself.
    probe(pad_of(decoder, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPadProbeInfo* info) {
      GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
      if (is_original_slot(buffer)) ingest_.meter().count_copy(gst_buffer_get_size(buffer));
      return GST_PAD_PROBE_OK;
    });
  }
}

}  // namespace penstock::gst
