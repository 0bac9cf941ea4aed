#include "plugins/sources/rtsp/tcp_source.hpp"

#include <gst/base/gstpushsrc.h>

namespace penstock::rtsp {
namespace {

struct State {
  TcpSourceCalls calls;
  std::stop_source stop;
  // The streaming thread's, until that has been joined.
  std::unique_ptr<TcpStream> stream;
  gst::Handle<GstBufferList> packets;
};

struct TcpSource {
  GstPushSrc parent;
  State* state;  ///< It lasts as long as the element.
};

State& state_of(gpointer element) {
  return *static_cast<TcpSource*>(element)->state;
}

/// The base class sends the events that begin a stream along with the first buffer that it is
/// given.
GstFlowReturn begin(GstBaseSrc* source, State& state, GstBuffer** first) {
  state.stream = state.calls.open(GST_ELEMENT(source), state.stop.get_token());
  state.packets = state.stream->read();
  // If nothing takes the format, the push says so.
  gst_base_src_set_caps(source, state.stream->format());
  *first = gst_buffer_ref(gst_buffer_list_get(state.packets.get(), 0));
  gst_buffer_list_remove(state.packets.get(), 0, 1);
  return GST_FLOW_OK;
}

/// The rest goes past the base class, which in GStreamer 1.22 mishandles a list at a stop.
GstFlowReturn push_rest(GstBaseSrc* source, State& state) {
  for (; state.packets; state.packets = state.stream->read()) {
    if (gst_buffer_list_length(state.packets.get()) == 0) continue;
    const GstFlowReturn flow = gst_pad_push_list(source->srcpad, state.packets.release());
    if (flow != GST_FLOW_OK) return flow;
  }
  return state.stop.stop_requested() ? GST_FLOW_FLUSHING : GST_FLOW_EOS;
}

GstFlowReturn create(GstPushSrc* element, GstBuffer** buffer) {
  State& state = state_of(element);
  try {
    GstBaseSrc* source = GST_BASE_SRC(element);
    return state.stream ? push_rest(source, state) : begin(source, state, buffer);
  } catch (...) {
    if (!state.stop.stop_requested()) state.calls.fail();
    return GST_FLOW_FLUSHING;
  }
}

void init_class(gpointer type, gpointer /*data*/) {
  GstElementClass* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, "RTSP over TCP", "Source/Network",
                                        "Reads one track of an RTSP camera", "Penstock");
  const gst::Handle<GstCaps> rtp(gst_caps_new_empty_simple("application/x-rtp"));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, rtp.get()));
  GstBaseSrcClass* source = GST_BASE_SRC_CLASS(type);
  // The format is not known until the first packet.
  source->negotiate = [](GstBaseSrc*) -> gboolean { return TRUE; };
  source->unlock = [](GstBaseSrc* self) -> gboolean {
    state_of(self).stop.request_stop();
    return TRUE;
  };
  source->stop = [](GstBaseSrc* self) -> gboolean {
    state_of(self).stream.reset();
    return TRUE;
  };
  GST_PUSH_SRC_CLASS(type)->create = create;
}

}  // namespace

gst::Handle<GstElement> make_tcp_source(TcpSourceCalls calls) {
  static const GType kType = g_type_register_static_simple(
      GST_TYPE_PUSH_SRC, "PenstockRtspTcpSource", sizeof(GstPushSrcClass), init_class,
      sizeof(TcpSource), nullptr, GTypeFlags{});
  auto* source = static_cast<TcpSource*>(g_object_new(kType, nullptr));
  source->state = new State{std::move(calls)};
  g_object_set_data_full(G_OBJECT(source), "state", source->state,
                         [](gpointer state) { delete static_cast<State*>(state); });
  gst_base_src_set_live(GST_BASE_SRC(source), TRUE);
  gst_base_src_set_format(GST_BASE_SRC(source), GST_FORMAT_TIME);
  return gst::adopt(GST_ELEMENT(source));
}

}  // namespace penstock::rtsp
