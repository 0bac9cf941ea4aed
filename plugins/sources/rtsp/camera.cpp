#include "plugins/sources/rtsp/camera.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "plugins/sources/gstreamer/bus_errors.hpp"
#include "plugins/sources/gstreamer/signals.hpp"
#include "plugins/sources/rtsp/tcp_source.hpp"

namespace penstock::rtsp {
namespace {

constexpr double kLongestUdpWaitS = 5;

/// For `transport = "auto"`. The first of two things decides: UDP's first packet, or its failure.
/// Any thread may call.
class TransportChoice {
 public:
  enum class Transport : std::uint8_t { undecided, udp, tcp };

  /// Returns whether that is the choice, now or from before.
  bool choose(Transport transport) {
    const std::scoped_lock lock(mutex_);
    if (chosen_ == Transport::undecided) chosen_ = transport;
    changed_.notify_all();
    return chosen_ == transport;
  }

  /// Throws `Closed` at a stop.
  void wait_for_tcp(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return chosen_ == Transport::tcp; })) throw Closed();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Transport chosen_ = Transport::undecided;
};

void link(GstPad* pad, GstElement* decoder) {
  gst_pad_link(pad, gst::pad_of(decoder, "sink").get());
}

/// TCP would be refused too, and a camera counts each wrong login.
bool is_refused_login(GstMessage* message) {
  GError* raw_error = nullptr;
  gst_message_parse_error(message, &raw_error, nullptr);
  const gst::Handle<GError> error(raw_error);
  return g_error_matches(raw_error, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED) != 0;
}

GstElement* add_udp_attempt(gst::Playback& playback, const gst::Input& input, GstElement* decoder,
                            const std::shared_ptr<TransportChoice>& choice) {
  using Transport = TransportChoice::Transport;
  GstElement* udp = playback.add("rtspsrc");
  // TCP must have time to begin before the source counts as stalled.
  const double wait_s = std::min(kLongestUdpWaitS, input.stall_timeout_s / 2);
  g_object_set(udp, "location", input.uri.c_str(), "timeout",
               static_cast<guint64>(wait_s * G_USEC_PER_SEC), nullptr);
  gst_util_set_object_arg(G_OBJECT(udp), "protocols", "udp+udp-mcast");
  gst::on_signal<GstPad*>(playback, udp, "pad-added", [choice, decoder](GstPad* pad) {
    if (choice->choose(Transport::udp)) link(pad, decoder);
  });
  gst::intercept_errors(udp, [choice](GstMessage* error) {
    return !is_refused_login(error) && choice->choose(Transport::tcp);
  });
  return udp;
}

}  // namespace

bool is_tcp_camera(const gst::Input& input) {
  const std::string scheme = input.uri.substr(0, input.uri.find("://"));
  const auto is = [&](const char* name) { return g_ascii_strcasecmp(scheme.c_str(), name) == 0; };
  return is("rtspt") || is("rtspst") || (input.transport != "udp" && (is("rtsp") || is("rtsps")));
}

std::vector<GstElement*> add_camera(gst::Playback& playback, const gst::Server& server,
                                    gst::Secrets& secrets, std::string_view media,
                                    GstElement* decoder) {
  std::shared_ptr<TransportChoice> choice;
  GstElement* udp = nullptr;
  if (server.input().transport == "auto") {
    choice = std::make_shared<TransportChoice>();
    udp = add_udp_attempt(playback, server.input(), decoder, choice);
  }
  const auto open = [=, &server, &secrets](GstElement* element, const std::stop_token& stop) {
    if (udp) {
      choice->wait_for_tcp(stop);
      gst_element_set_locked_state(udp, TRUE);
      gst_element_set_state(udp, GST_STATE_NULL);
    }
    link(gst::pad_of(element, "src").get(), decoder);
    return std::make_unique<TcpStream>(server, secrets, media, stop);
  };
  const gst::Handle<GstElement> tcp = make_tcp_source({open, [&playback] { playback.fail(); }});
  gst_bin_add(GST_BIN(playback.pipeline()), tcp.get());
  return udp ? std::vector{udp, tcp.get()} : std::vector{tcp.get()};
}

}  // namespace penstock::rtsp
