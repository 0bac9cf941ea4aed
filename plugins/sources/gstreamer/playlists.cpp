#include "plugins/sources/gstreamer/playlists.hpp"

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/handles.hpp"
#include "plugins/sources/gstreamer/installation.hpp"

namespace penstock::gst {
namespace {

/// The source that fetches a key or a playlist is in no bin, and feeds a pad of no element. That
/// link is the only sign of it.
gboolean on_link(GSignalInvocationHint* /*hint*/, guint /*count*/, const GValue* arguments,
                 gpointer /*data*/) {
  auto* pad = static_cast<GstPad*>(g_value_get_object(&arguments[0]));
  auto* peer = static_cast<GstPad*>(g_value_get_object(&arguments[1]));
  const Handle<GstElement> element(gst_pad_get_parent_element(pad));
  if (element && !GST_OBJECT_PARENT(element.get()) && !GST_OBJECT_PARENT(peer)) {
    bar_unless_web(element.get());
  }
  return TRUE;
}

}  // namespace

void set_up_playlists() {
  // These outrank their elders, but run only in `uridecodebin3`.
  for (const char* name : {"hlsdemux2", "dashdemux2", "mssdemux2"}) never_choose(name);
  g_type_class_ref(GST_TYPE_PAD);  // Its signals exist from then on.
  g_signal_add_emission_hook(g_signal_lookup("linked", GST_TYPE_PAD), 0, on_link, nullptr, nullptr);
}

bool reads_playlists(GstElement* element) {
  const gchar* kind = gst_element_get_metadata(element, GST_ELEMENT_METADATA_KLASS);
  return kind && g_strrstr(kind, "Demuxer/Adaptive");
}

bool is_live_playlist(GstPad* pad, const Input& input) {
  // The demuxers answer that a live playlist has no duration, and fail if they just do not know.
  gint64 duration_ns = 0;
  const bool is_live =
      gst_pad_query_duration(pad, GST_FORMAT_TIME, &duration_ns) && duration_ns < 0;
  if (is_live) *input.had_live_playlist = true;
  if (!is_live && *input.had_live_playlist && input.live.value_or(true)) {
    throw SourceError(SourceState::unreachable, "the stream ended");
  }
  return is_live;
}

bool bar_unless_web(GstElement* element) {
  if (!GST_IS_URI_HANDLER(element)) return false;
  const Handle<gchar> uri(gst_uri_handler_get_uri(GST_URI_HANDLER(element)));
  // A `data:` URI holds its bytes itself.
  for (const char* scheme : {"http", "https", "data"}) {
    if (uri && gst_uri_has_protocol(uri.get(), scheme)) return false;
  }
  // A source opens its input when its pad is activated.
  if (const Handle<GstPad> pad = pad_of(element, "src")) {
    gst_pad_set_activatemode_function(
        pad.get(), [](GstPad*, GstObject*, GstPadMode, gboolean on) -> gboolean { return !on; });
  }
  return true;
}

}  // namespace penstock::gst
