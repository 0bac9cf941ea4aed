#include "plugins/sources/gstreamer/playback.hpp"

#include <gst/base/gstbasesrc.h>

#include <algorithm>
#include <thread>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/launch.hpp"
#include "plugins/sources/gstreamer/slot_allocator.hpp"

namespace penstock::gst {
namespace {

/// libav would start one for each core, for each source, and each thread holds frames.
constexpr unsigned kMaxDecoderThreads = 4;
constexpr double kMaxTickS = 0.25;

/// Does nothing if the element lacks the property, or a `launch` description has set it.
void set_default(GstElement* element, const char* name, const std::string& text) {
  GParamSpec* property = g_object_class_find_property(G_OBJECT_GET_CLASS(element), name);
  if (!property) return;
  GValue value = G_VALUE_INIT;
  g_object_get_property(G_OBJECT(element), name, &value);
  const bool untouched = g_param_value_defaults(property, &value) != 0;
  g_value_unset(&value);
  if (untouched) gst_util_set_object_arg(G_OBJECT(element), name, text.c_str());
}

/// Also for a source that will fail before it can say so itself, such as an unplugged camera.
bool is_live_source(GstElement* source) {
  if (GST_IS_BASE_SRC(source) && gst_base_src_is_live(GST_BASE_SRC(source))) return true;
  if (!GST_IS_URI_HANDLER(source)) return false;
  const gchar* const* schemes = gst_uri_handler_get_protocols(GST_URI_HANDLER(source));
  return schemes && *schemes && is_live_scheme(*schemes);
}

GstPadProbeReturn refuse_pull_mode(GstPadProbeInfo* info) {
  GstQuery* query = gst_pad_probe_info_get_query(info);
  if (GST_QUERY_TYPE(query) != GST_QUERY_SCHEDULING) return GST_PAD_PROBE_OK;
  gst_query_add_scheduling_mode(query, GST_PAD_MODE_PUSH);
  return GST_PAD_PROBE_HANDLED;
}

/// The elements of a bin that is not running, at any depth.
void for_each_in(GstElement* bin, const std::function<void(GstElement*)>& visit) {
  for (const GList* child = GST_BIN_CHILDREN(bin); child; child = child->next) {
    auto* element = static_cast<GstElement*>(child->data);
    visit(element);
    if (GST_IS_BIN(element)) for_each_in(element, visit);
  }
}

}  // namespace

Playback::Playback(const Input& input, const Media& media, Ingest& ingest)
    : input_(input), media_(media), ingest_(ingest) {
  if (is_live_scheme(input.uri)) set_live();
  if (!input.path.empty()) check_input_file(input.path);
  start();
  pipeline_ = adopt(gst_pipeline_new(nullptr));
}

GstElement* Playback::add(const char* factory) {
  const Handle<GstElement> element = make_element(factory);
  gst_bin_add(GST_BIN(pipeline_.get()), element.get());
  return element.get();
}

void Playback::probe(GstPad* pad, int types, Probe callback) {
  auto* guarded = new Probe([this, callback = std::move(callback)](GstPadProbeInfo* info) {
    try {
      if (!ending_.stop_requested()) return callback(info);
    } catch (...) {
      fail();
    }
    return GST_PAD_PROBE_DROP;
  });
  gst_pad_add_probe(
      pad, static_cast<GstPadProbeType>(types),
      [](GstPad*, GstPadProbeInfo* info, gpointer data) {
        return (*static_cast<Probe*>(data))(info);
      },
      guarded, [](gpointer data) { delete static_cast<Probe*>(data); });
}

void Playback::consume(GstPad* pad, std::function<bool(GstBuffer*)> callback) {
  probe(pad, GST_PAD_PROBE_TYPE_BUFFER,
        [this, callback = std::move(callback)](GstPadProbeInfo* info) {
          consumed_any_ = true;
          set_consuming(true);
          if (!callback(GST_PAD_PROBE_INFO_BUFFER(info))) ending_.request_stop();
          set_consuming(false);
          last_data_ns_ = own_time_ns();
          return GST_PAD_PROBE_DROP;
        });
}

template <class... Arguments>
void Playback::connect(GstElement* element, const char* signal, Handler<Arguments...> callback) {
  struct Closure {
    Playback* playback;
    Handler<Arguments...> callback;
  };
  const auto call = +[](GstElement*, Arguments... arguments, gpointer data) {
    const Closure& closure = *static_cast<Closure*>(data);
    try {
      closure.callback(arguments...);
    } catch (...) {
      closure.playback->fail();
    }
  };
  g_signal_connect_data(
      element, signal, G_CALLBACK(call), new Closure{this, std::move(callback)},
      [](gpointer data, GClosure*) { delete static_cast<Closure*>(data); }, GConnectFlags{});
}

void Playback::fail() noexcept {
  {
    const std::scoped_lock lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  ending_.request_stop();
}

bool Playback::run(GstElement* first, const std::stop_token& stop) {
  const std::stop_callback pass_on(stop, [this] { ending_.request_stop(); });
  bool ended = false;
  try {
    password_ = input_.credentials.password();
    connect<GstBin*, GstElement*>(pipeline_.get(), "deep-element-added",
                                  [this](GstBin*, GstElement* added) { set_up_element(added); });
    if (input_.launch.empty()) {
      add_uri(first);
    } else {
      add_launch(first);
    }
    ended = play();
  } catch (...) {
    fail();
  }
  ending_.request_stop();
  // The first joins GStreamer's threads, but may get no further than READY if one of them is
  // failing meanwhile.
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  gst_element_set_state(pipeline_.get(), GST_STATE_NULL);
  if (stop.stop_requested()) return false;
  if (failure_) std::rethrow_exception(failure_);
  return ended;
}

void Playback::add_uri(GstElement* first) {
  std::string uri = input_.uri;
  if (!input_.path.empty()) pipe_ = open_if_pipe(input_.path);
  if (pipe_) uri = concat("fd://", fileno(pipe_.get()));
  g_object_set(add_decoder("uridecodebin", first), "uri", uri.c_str(), nullptr);
}

void Playback::add_launch(GstElement* first) {
  const Launched launched = launch(input_.launch);
  gst_bin_add(GST_BIN(pipeline_.get()), launched.bin.get());
  for_each_in(launched.bin.get(), [this](GstElement* element) {
    if (GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SOURCE)) set_up_source(element);
  });

  // Raw output is linked directly, so that its source can choose a format that we take as it is.
  const Handle<GstCaps> raw(gst_caps_from_string(media_.raw_caps));
  const bool is_raw = !launched.caps || (!gst_caps_is_any(launched.caps.get()) &&
                                         gst_caps_can_intersect(launched.caps.get(), raw.get()));
  GstElement* next = is_raw ? first : add_decoder("decodebin", first);
  if (gst_pad_link(launched.output, pad_of(next, "sink").get()) != GST_PAD_LINK_OK) {
    throw SourceError(SourceState::unsupported,
                      concat("launch gives ", media_.name, " that is not in host memory"));
  }
}

GstElement* Playback::add_decoder(const char* factory, GstElement* first) {
  GstElement* decoder = add(factory);
  const Handle<GstCaps> raw(gst_caps_from_string(media_.raw_caps));
  g_object_set(decoder, "caps", raw.get(), "expose-all-streams", FALSE, nullptr);
  // Linking fails for all tracks but the first, which is as it should be.
  connect<GstPad*>(decoder, "pad-added",
                   [first](GstPad* pad) { gst_pad_link(pad, pad_of(first, "sink").get()); });
  return decoder;
}

void Playback::set_up_source(GstElement* source) {
  if (is_live_source(source)) set_live();
  const std::string& username = input_.credentials.username();
  if (!username.empty() && g_object_class_find_property(G_OBJECT_GET_CLASS(source), "user-pw")) {
    g_object_set(source, "user-id", username.c_str(), "user-pw", password_.c_str(), nullptr);
  }
  if (factory_of(source) == "rtspsrc") {
    set_default(source, "latency", std::to_string(input_.latency_ms));
    if (input_.transport == "tcp") set_default(source, "protocols", "tcp");
    if (input_.transport == "udp") set_default(source, "protocols", "udp+udp-mcast");
  }

  // Data counts as a sign of life even if it gives no picture, as while a keyframe is awaited.
  const auto watch = [this](GstPad* pad) {
    probe(pad, GST_PAD_PROBE_TYPE_PUSH | GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST,
          [this](GstPadProbeInfo*) {
            last_data_ns_ = own_time_ns();
            return GST_PAD_PROBE_OK;
          });
  };
  if (const Handle<GstPad> pad = pad_of(source, "src")) watch(pad.get());
  connect<GstPad*>(source, "pad-added", watch);
}

void Playback::set_up_element(GstElement* element) {
  const std::string_view factory = factory_of(element);
  set_default(element, "force-sw-decoders", "true");
  if (factory == "uridecodebin") {
    connect<GstElement*>(element, "source-setup",
                         [this](GstElement* source) { set_up_source(source); });
  }
  if (is_a(element, GST_ELEMENT_FACTORY_TYPE_DEMUXER | GST_ELEMENT_FACTORY_TYPE_PARSER)) {
    send_errors_to(pipeline_.get(), element);
  }
  // Over HTTP, only the content tells a camera from a file.
  if (factory == "multipartdemux" && input_.is_remote()) set_live();
  if (factory == "wavparse") {
    // When it may seek, it finds no audio in a file whose data has an odd number of bytes.
    probe(pad_of(element, "sink").get(), GST_PAD_PROBE_TYPE_QUERY_UPSTREAM, refuse_pull_mode);
  }
  // Each keyframe then brings the parameter sets, so that a recording can begin with it.
  if (factory == "h264parse" || factory == "h265parse")
    set_default(element, "config-interval", "-1");
  if (!is_a(element, media_.decoders) || GST_IS_BIN(element)) return;

  ingest_.set_decoder(std::string(factory));
  const unsigned threads = std::min(std::thread::hardware_concurrency(), kMaxDecoderThreads);
  set_default(element, "max-threads", std::to_string(threads));
  if (on_decoder_) on_decoder_(element);
  if (is_a(element, GST_ELEMENT_FACTORY_TYPE_MEDIA_VIDEO)) {
    // A video decoder keeps its pictures, to predict later ones from. Either it decodes in a slot
    // and GStreamer copies that, which the allocator counts, or it copies into the slot itself.
    probe(pad_of(element, "src").get(), GST_PAD_PROBE_TYPE_BUFFER, [this](GstPadProbeInfo* info) {
      GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
      if (is_original_slot(buffer)) ingest_.count_copy(gst_buffer_get_size(buffer));
      return GST_PAD_PROBE_OK;
    });
  }
}

void Playback::set_live() {
  ingest_.set_live();
  live_ = true;
}

void Playback::set_consuming(bool consuming) {
  const std::scoped_lock lock(clock_mutex_);
  const std::int64_t now_ns = steady_ns();
  consumed_ns_ += now_ns - consuming_since_ns_.value_or(now_ns);
  consuming_since_ns_ = consuming ? std::optional(now_ns) : std::nullopt;
}

std::int64_t Playback::own_time_ns() const {
  const std::scoped_lock lock(clock_mutex_);
  return consuming_since_ns_.value_or(steady_ns()) - consumed_ns_;
}

bool Playback::play() {
  const Handle<GstBus> bus(gst_element_get_bus(pipeline_.get()));
  const std::stop_callback wake(ending_.get_token(), [&bus] {
    gst_bus_post(bus.get(), gst_message_new_application(nullptr, gst_structure_new_empty("wake")));
  });
  last_data_ns_ = own_time_ns();
  // A live source gives nothing while paused, so this is known before its first buffer.
  GstStateChangeReturn change = gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED);
  if (change == GST_STATE_CHANGE_NO_PREROLL) set_live();
  if (change != GST_STATE_CHANGE_FAILURE) {
    change = gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
  }

  const bool refused = change == GST_STATE_CHANGE_FAILURE;  // Then the reason is on the bus by now.
  const GstClockTime wait_ns =
      refused ? 0 : to_ns(std::min(input_.stall_timeout_s / 10, kMaxTickS));
  BusErrors errors(media_.name, input_.is_remote() || live_);
  for (; !ending_.stop_requested(); check_not_stalled()) {
    const Handle<GstMessage> message(gst_bus_timed_pop(bus.get(), wait_ns));
    if (!message && refused) {
      throw SourceError(SourceState::failed, "GStreamer cannot start the input");
    }
    if (on_tick_) on_tick_();
    if (!message) continue;
    const std::optional<SourceError> error = errors.read(message.get());
    if (!error && GST_MESSAGE_TYPE(message.get()) != GST_MESSAGE_EOS) continue;
    if (!input_.path.empty()) check_not_truncated(input_.path);
    if (!input_.path.empty() && !consumed_any_) explain_if_wav(input_.path);
    if (error) throw SourceError(error->state, redact(error->what(), input_.uri));
    if (!consumed_any_) throw errors.nothing_found();
    return true;
  }
  return false;
}

void Playback::check_not_stalled() const {
  if (!live_ && !input_.is_remote()) return;
  if (to_seconds(own_time_ns() - last_data_ns_) > input_.stall_timeout_s) {
    throw SourceError(SourceState::stalled, concat("no data for ", input_.stall_timeout_s, " s"));
  }
}

}  // namespace penstock::gst
