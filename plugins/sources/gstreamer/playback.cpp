#include "plugins/sources/gstreamer/playback.hpp"

#include <gst/app/gstappsrc.h>

#include <algorithm>
#include <array>

#include "pipeline/api/clock.hpp"
#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"
#include "plugins/sources/gstreamer/launch.hpp"
#include "plugins/sources/gstreamer/properties.hpp"
#include "plugins/sources/gstreamer/signals.hpp"
#include "plugins/sources/gstreamer/stamps.hpp"
#include "plugins/sources/rtsp/camera.hpp"

namespace penstock::gst {
namespace {

constexpr double kMaxTickS = 0.25;
/// Data that gives no first picture for this long is worth a word.
constexpr double kLongStartS = 2;
/// No camera has so long between keyframes. Perhaps it has changed its codec without a word.
constexpr double kLongestFruitlessS = 300;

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
  if (input.live.value_or(false) || is_live_scheme(input.uri)) set_live();
  if (!input.path.empty()) check_input_file(input.path);
  pipeline_ = inbox_.make_pipeline();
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
          GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
          std::optional<std::int64_t> stamp_ns;
          if (GST_BUFFER_PTS_IS_VALID(buffer)) stamp_ns = buffer->pts;
          hand_on(stamp_ns, [&] { return callback(buffer); });
          return GST_PAD_PROBE_DROP;
        });
}

void Playback::hand_on(std::optional<std::int64_t> stamp_ns,
                       const std::function<bool()>& callback) {
  if (stamp_ns) progress_.note_stamp(*stamp_ns);
  progress_.begin_consuming();
  if (!callback()) end();
  progress_.end_consuming();
}

void Playback::fail() noexcept {
  {
    const std::scoped_lock lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  ending_.request_stop();
}

bool Playback::run(Route route, const std::stop_token& stop) {
  route_ = std::move(route);
  const std::stop_callback pass_on(stop, [this] { ending_.request_stop(); });
  bool ended = false;
  try {
    server_.emplace(input_, secrets_);
    on_signal<GstBin*, GstElement*>(*this, pipeline_.get(), "deep-element-added",
                                    [this](GstBin*, GstElement* added) { set_up_element(added); });
    if (read_) {
      add_reader();
    } else if (input_.launch.empty()) {
      add_uri();
    } else {
      add_launch();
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
  if (failure_) explain_failure(stop);
  return ended;
}

void Playback::explain_failure(const std::stop_token& stop) {
  try {
    std::rethrow_exception(failure_);
  } catch (const SourceError& error) {
    if (lacks_track_)
      throw SourceError(SourceState::unsupported, concat("the input has no ", media_.name));
    if (progress_.has_data()) throw;
    // A camera that is down at the start must be tried again.
    if (input_.may_be_http_camera()) set_live();
    if (error.state != SourceState::unreachable && error.state != SourceState::stalled) throw;
    throw server_ ? server_->fault(stop).value_or(error) : error;
  }
}

void Playback::add_uri() {
  if (rtsp::is_tcp_camera(input_)) {
    GstElement* decoder = add_decoder("decodebin");
    for (GstElement* source : rtsp::add_camera(*this, *server_, secrets_, media_.name, decoder)) {
      set_up_source(source);
    }
    return;
  }
  std::string uri = input_.uri;
  if (!input_.path.empty()) pipe_ = open_if_pipe(input_.path);
  if (pipe_) uri = concat("fd://", fileno(pipe_.get()));
  g_object_set(add_decoder("uridecodebin"), "uri", uri.c_str(), nullptr);
}

void Playback::add_reader() {
  GstElement* source = add("appsrc");
  set_up_source(source);
  gst_element_link(source, add_decoder("decodebin"));
  on_signal<guint>(*this, source, "need-data", [this, source](guint /*bytes*/) {
    std::array<std::byte, 16 << 10> piece{};
    const std::size_t count = read_(piece);
    if (count == 0) {
      gst_app_src_end_of_stream(GST_APP_SRC(source));
    } else {
      gst_app_src_push_buffer(GST_APP_SRC(source), gst_buffer_new_memdup(piece.data(), count));
    }
  });
}

void Playback::add_launch() {
  const Launched launched = launch(input_.launch);
  for_each_in(launched.bin.get(), [this](GstElement* element) {
    secrets_.add_properties(element);
    if (GST_OBJECT_FLAG_IS_SET(element, GST_ELEMENT_FLAG_SOURCE)) set_up_source(element);
  });
  gst_bin_add(GST_BIN(pipeline_.get()), launched.bin.get());

  if (launched.last_decoder && media_.packet_caps) {
    aim(launched.last_decoder);
    probe(launched.output, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM,
          [this, pad = launched.output](GstPadProbeInfo* info) {
            GstEvent* event = gst_pad_probe_info_get_event(info);
            if (GST_EVENT_TYPE(event) == GST_EVENT_CAPS) link(pad, caps_of(event));
            return GST_PAD_PROBE_OK;
          });
    return;
  }
  // Raw output is linked directly, so that its source can choose a format that we take as it is.
  const Handle<GstCaps> raw(gst_caps_from_string(media_.raw_caps));
  const bool is_raw = !launched.caps || (!gst_caps_is_any(launched.caps.get()) &&
                                         gst_caps_can_intersect(launched.caps.get(), raw.get()));
  const bool is_linked =
      is_raw ? link(launched.output, nullptr)
             : gst_pad_link(launched.output, pad_of(add_decoder("decodebin"), "sink").get()) ==
                   GST_PAD_LINK_OK;
  if (!is_linked) {
    throw SourceError(SourceState::unsupported,
                      concat("launch gives ", media_.name, " that is not in host memory"));
  }
}

GstElement* Playback::add_decoder(const char* factory) {
  GstElement* decoder = add(factory);
  aim(decoder);
  on_signal<GstPad*>(*this, decoder, "pad-added", [this](GstPad* pad) {
    const Handle<GstCaps> current(gst_pad_get_current_caps(pad));
    link(pad, current ? current.get() : Handle<GstCaps>(gst_pad_query_caps(pad, nullptr)).get());
  });
  return decoder;
}

void Playback::aim(GstElement* decoder) const {
  const std::string text =
      media_.packet_caps ? concat(media_.raw_caps, ';', media_.packet_caps) : media_.raw_caps;
  const Handle<GstCaps> caps(gst_caps_from_string(text.c_str()));
  g_object_set(decoder, "caps", caps.get(), "expose-all-streams", FALSE, nullptr);
}

bool Playback::link(GstPad* pad, const GstCaps* caps) {
  const std::scoped_lock lock(first_mutex_);
  if (!first_) first_ = route_(caps);
  return gst_pad_link(pad, pad_of(first_, "sink").get()) == GST_PAD_LINK_OK;
}

void Playback::set_live() {
  if (!input_.live.value_or(true)) return;
  ingest_.set_live();
  live_ = true;
}

bool Playback::play() {
  const std::stop_callback wake(ending_.get_token(), [this] { inbox_.wake(); });
  progress_.start();
  // A live source gives nothing while paused, so this is known before its first buffer.
  GstStateChangeReturn change = gst_element_set_state(pipeline_.get(), GST_STATE_PAUSED);
  if (change == GST_STATE_CHANGE_NO_PREROLL) set_live();
  if (change != GST_STATE_CHANGE_FAILURE) {
    change = gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);
  }

  const bool refused = change == GST_STATE_CHANGE_FAILURE;  // Then the reason is on the bus by now.
  const std::int64_t wait_ns =
      refused ? 0 : to_ns(std::min(input_.stall_timeout_s / 10, kMaxTickS));
  BusErrors errors(media_.name, input_.is_remote() || live_, secrets_);
  for (; !ending_.stop_requested(); check_progress()) {
    const Handle<GstMessage> message = inbox_.wait(wait_ns);
    if (!message && refused) {
      throw SourceError(SourceState::failed, "GStreamer cannot start the input");
    }
    if (on_tick_) on_tick_();
    if (!message) continue;
    const std::optional<SourceError> error = errors.read(message.get());
    if (!error && GST_MESSAGE_TYPE(message.get()) != GST_MESSAGE_EOS) continue;
    // A camera may close before its first keyframe, which a decoder takes for an error.
    if (error && !(live_ && decoder_saw_end_)) throw SourceError(*error);
    if (!progress_.has_consumed() && !live_) throw errors.nothing_found();
    return true;
  }
  return false;
}

void Playback::check_progress() {
  if (!can_stall()) return;
  if (progress_.silent_s() > input_.stall_timeout_s) {
    throw SourceError(SourceState::stalled, concat("no data for ", input_.stall_timeout_s, " s"));
  }
  // A `launch` may leave frames out on purpose.
  if (!live_ || !input_.is_remote()) return;
  const double fruitless_s = std::max(progress_.fruitless_s(), barren_s_);
  if (fruitless_s > std::max(kLongestFruitlessS, input_.stall_timeout_s)) {
    throw SourceError(SourceState::failed, "data arrives, but none of it can be decoded");
  }
  const bool waits =
      fruitless_s > (progress_.has_consumed() ? input_.stall_timeout_s : kLongStartS);
  if (std::exchange(told_of_wait_, waits) || !waits) return;
  constexpr const char* kWait = "data arrives, but nothing that can be decoded yet";
  log(LogLevel::info, "source \"", ingest_.info().name, "\": connecting: ", kWait);
  ingest_.report(SourceState::connecting, kWait);
}

}  // namespace penstock::gst
