#include "plugins/sources/gstreamer/bus_errors.hpp"

#include <algorithm>

#include "pipeline/api/log.hpp"
#include "plugins/sources/gstreamer/installation.hpp"

namespace penstock::gst {
namespace {

std::string_view field(const GstStructure* structure, const char* name) {
  const char* text = gst_structure_get_string(structure, name);
  return text ? text : "";
}

/// An error's own text is often vague, and the cause is in its debug text, below a first line that
/// gives the place in GStreamer's code.
std::string with_cause(std::string text, const gchar* debug) {
  while (text.ends_with('.')) text.pop_back();
  const std::string_view lines = debug ? debug : "";
  const std::size_t first_break = lines.find('\n');
  if (first_break == std::string_view::npos) return text;
  // The URL would be redacted anyway.
  const std::string_view cause =
      lines.substr(0, lines.find(", URL:", first_break)).substr(first_break + 1);
  text = cause.starts_with(text) ? std::string(cause) : concat(text, ": ", cause);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

/// The flow return that stopped the stream, if that is what the message reports.
GstFlowReturn flow_of(GstMessage* message) {
  const GstStructure* details = nullptr;
  gst_message_parse_error_details(message, &details);
  int flow = GST_FLOW_OK;
  if (details) gst_structure_get_int(details, "flow-return", &flow);
  return static_cast<GstFlowReturn>(flow);
}

}  // namespace

void intercept_errors(GstElement* element, std::function<bool(GstMessage*)> takes) {
  struct Routes {
    std::function<bool(GstMessage*)> takes;
    Handle<GstBus> others;
  };
  // It queues nothing, so it needs no descriptors to wake a reader with.
  const Handle<GstBus> relay =
      adopt(static_cast<GstBus*>(g_object_new(GST_TYPE_BUS, "enable-async", FALSE, nullptr)));
  gst_bus_set_sync_handler(
      relay.get(),
      [](GstBus*, GstMessage* raw_message, gpointer data) {
        const Routes& routes = *static_cast<Routes*>(data);
        Handle<GstMessage> message(raw_message);
        if (GST_MESSAGE_TYPE(raw_message) != GST_MESSAGE_ERROR || !routes.takes(raw_message)) {
          gst_bus_post(routes.others.get(), message.release());
        }
        return GST_BUS_DROP;
      },
      new Routes{std::move(takes), Handle<GstBus>(gst_element_get_bus(element))},
      [](gpointer data) { delete static_cast<Routes*>(data); });
  gst_element_set_bus(element, relay.get());
}

void send_errors_to(GstElement* pipeline, GstElement* element) {
  const std::shared_ptr<GstBus> bus(gst_element_get_bus(pipeline), Release());
  intercept_errors(element, [bus](GstMessage* error) {
    gst_bus_post(bus.get(), gst_message_ref(error));
    return true;
  });
}

std::optional<SourceError> BusErrors::read(GstMessage* message) {
  if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) return explain(message);
  if (gst_message_has_name(message, "missing-plugin")) {
    note_missing_plugin(gst_message_get_structure(message));
  }
  return std::nullopt;
}

SourceError BusErrors::nothing_found() const {
  return {SourceState::unsupported,
          missing_.empty() ? concat("the input has no ", media_) : missing_};
}

void BusErrors::note_missing_plugin(const GstStructure* report) {
  const std::string_view type = field(report, "type");
  if (type == "urisource") missing_ = missing_protocol(field(report, "detail"));
  if (type == "element") missing_ = missing_element(field(report, "detail"));
  if (type != "decoder") return;

  const GstCaps* caps = gst_value_get_caps(gst_structure_get_value(report, "detail"));
  if (!caps || gst_caps_get_size(caps) == 0) return;
  const GstStructure* track = gst_caps_get_structure(caps, 0);
  const std::string_view media_type = gst_structure_get_name(track);
  if (media_type == "application/x-rtp" && field(track, "media") == media_) {
    missing_ = concat("GStreamer cannot read RTP that holds ", field(track, "encoding-name"));
  }
  // What other tracks lack does not matter. Containers go by `video/`, whatever they hold.
  if (media_type.starts_with(media_) || media_type.starts_with("video/") ||
      media_type.starts_with("image/")) {
    missing_ = missing_decoder(media_type, field(report, "name"));
  }
}

BusError parse_error(GstMessage* message, const Secrets& secrets) {
  GError* raw_error = nullptr;
  gchar* raw_debug = nullptr;
  gst_message_parse_error(message, &raw_error, &raw_debug);
  Handle<GError> error(raw_error);
  const Handle<gchar> debug(raw_debug);
  std::string text = secrets.hidden_in(with_cause(error->message, debug.get()));
  return {std::move(error), std::move(text)};
}

SourceError BusErrors::explain(GstMessage* message) const {
  const auto [error, text] = parse_error(message, secrets_);
  const auto is = [&](GQuark domain, int code) {
    return g_error_matches(error.get(), domain, code) != 0;
  };

  if (is(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED)) {
    return {SourceState::unauthorized, "access was refused; check username and password: " + text};
  }
  if (error->domain == GST_RESOURCE_ERROR) {
    return {remote_ ? SourceState::unreachable : SourceState::failed, text};
  }
  // All that souphttpsrc says of a refused connection.
  if (remote_ && flow_of(message) == GST_FLOW_ERROR &&
      GST_OBJECT_FLAG_IS_SET(message->src, GST_ELEMENT_FLAG_SOURCE)) {
    return {SourceState::unreachable, "cannot connect to the server, or read from it"};
  }
  if (is(GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN) ||
      is(GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND)) {
    return nothing_found();
  }
  if (flow_of(message) == GST_FLOW_NOT_LINKED) {
    return {SourceState::unsupported,
            concat(nothing_found().what(), ", or launch ends in a demuxer and needs decodebin")};
  }
  if (is(GST_STREAM_ERROR, GST_STREAM_ERROR_TYPE_NOT_FOUND) ||
      is(GST_STREAM_ERROR, GST_STREAM_ERROR_WRONG_TYPE)) {
    return {SourceState::unsupported,
            concat("cannot decode the input, which is in no known ", media_, " format: ", text)};
  }
  if (flow_of(message) == GST_FLOW_NOT_NEGOTIATED) {
    return {SourceState::unsupported,
            "cannot decode the input: GStreamer's elements agree on no format (not-negotiated)"};
  }
  return {SourceState::failed,
          error->domain == GST_STREAM_ERROR ? "cannot decode the input: " + text : text};
}

}  // namespace penstock::gst
