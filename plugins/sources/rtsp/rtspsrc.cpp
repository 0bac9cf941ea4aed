#include "plugins/sources/rtsp/rtspsrc.hpp"

#include <gst/rtsp/rtsp.h>

#include <algorithm>
#include <array>
#include <map>

#include "pipeline/api/clock.hpp"
#include "plugins/sources/gstreamer/signals.hpp"
#include "plugins/sources/rtsp/rtp_clock.hpp"
#include "plugins/sources/rtsp/rtp_sequence.hpp"

namespace penstock::rtsp {
namespace {

/// The element does not tell the session's timeout.
constexpr std::int64_t kKeepAlivePeriodNs = 4 * kNsPerSecond;
constexpr std::size_t kMaxSenders = 8;

class MappedPacket {
 public:
  explicit MappedPacket(GstBuffer* buffer) : buffer_(buffer) {
    if (!gst_buffer_map(buffer, &map_, GST_MAP_READ)) map_ = {};
  }
  MappedPacket(const MappedPacket&) = delete;
  MappedPacket& operator=(const MappedPacket&) = delete;
  ~MappedPacket() {
    if (map_.memory) gst_buffer_unmap(buffer_, &map_);
  }

  RtpPacket get() const { return {{map_.data, map_.size}}; }

 private:
  GstBuffer* buffer_;
  GstMapInfo map_{};
};

GstBuffer* writable_buffer(GstPadProbeInfo* info) {
  info->data = gst_buffer_make_writable(gst_pad_probe_info_get_buffer(info));
  return gst_pad_probe_info_get_buffer(info);
}

void stamp_packets(gst::Playback& playback, GstPad* pad, GstClockTime lead_ns) {
  auto stamp = [pad, lead_ns, clock = std::optional<RtpClock>()](GstPadProbeInfo* info) mutable {
    GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
    if (!clock && GST_BUFFER_PTS_IS_VALID(buffer)) {
      clock.emplace(gst::Handle<GstCaps>(gst_pad_get_current_caps(pad)).get(),
                    buffer->pts + lead_ns);
    }
    if (!clock || !clock->applies()) return GST_PAD_PROBE_OK;
    std::array<std::uint8_t, RtpPacket::kHeaderBytes> header{};
    if (gst_buffer_extract(buffer, 0, header.data(), header.size()) == header.size()) {
      writable_buffer(info)->pts = clock->stamp(RtpPacket{header}.ticks());
    }
    return GST_PAD_PROBE_OK;
  };
  playback.probe(pad, GST_PAD_PROBE_TYPE_BUFFER, std::move(stamp));
}

/// Each sender of a track has numbers of its own.
class Renumbering {
 public:
  explicit Renumbering(GstPad* pad) : pad_(pad) {}

  GstPadProbeReturn operator()(GstPadProbeInfo* info) {
    if (senders_.empty()) {
      const gst::Handle<GstCaps> caps(gst_pad_get_current_caps(pad_));
      if (caps && rate_hz_of(caps.get()) > 0) rate_hz_ = rate_hz_of(caps.get());
      // SRTP signs its numbers.
      if (caps &&
          gst_structure_has_name(gst_caps_get_structure(caps.get(), 0), "application/x-srtp")) {
        return GST_PAD_PROBE_REMOVE;
      }
    }
    if (const auto number = new_number(MappedPacket(gst_pad_probe_info_get_buffer(info)).get())) {
      set_number(writable_buffer(info), *number);
    }
    return GST_PAD_PROBE_OK;
  }

 private:
  std::optional<std::uint16_t> new_number(RtpPacket packet) {
    if (!packet.is_valid()) return std::nullopt;
    if (senders_.size() == kMaxSenders && !senders_.contains(packet.sender())) return std::nullopt;
    RtpSequence& sequence = senders_.try_emplace(packet.sender(), rate_hz_).first->second;
    const std::uint16_t number = sequence.place(packet).number;
    return number == packet.number() ? std::nullopt : std::optional(number);
  }

  GstPad* pad_;
  int rate_hz_ = 90'000;
  std::map<std::uint32_t, RtpSequence> senders_;
};

/// Over UDP the element sends keep-alives by itself. Over TCP it can be made to send GET_PARAMETER,
/// if the camera offers that. The request interrupts the element's read, which would lose a packet
/// that is half read. So it is made here, on the reading thread, between two packets.
void keep_alive_over_tcp(gst::Playback& playback, GstElement* rtspsrc, GstPad* pad) {
  auto ask = [rtspsrc, pad, due_ns = steady_ns() + kKeepAlivePeriodNs](GstPadProbeInfo*) mutable {
    if (steady_ns() < due_ns) return GST_PAD_PROBE_OK;
    due_ns = steady_ns() + kKeepAlivePeriodNs;
    // Interleaved packets come from a pad of no element.
    const gst::Handle<GstPad> peer(gst_pad_get_peer(pad));
    if (!peer || GST_OBJECT_PARENT(peer.get())) return GST_PAD_PROBE_REMOVE;
    const std::array<const char*, 2> names{"", nullptr};
    GstPromise* reply = gst_promise_new();
    gboolean is_sent = FALSE;
    g_signal_emit_by_name(rtspsrc, "get-parameters", names.data(), nullptr, reply, &is_sent);
    gst_promise_interrupt(reply);
    gst_promise_unref(reply);
    return GST_PAD_PROBE_OK;
  };
  playback.probe(pad, GST_PAD_PROBE_TYPE_BUFFER, std::move(ask));
}

/// A keep-alive has no body, but the element insists on naming a parameter.
gboolean empty_keep_alive(GstElement* /*rtspsrc*/, GstRTSPMessage* message, gpointer /*data*/) {
  if (message->type == GST_RTSP_MESSAGE_REQUEST &&
      message->type_data.request.method == GST_RTSP_GET_PARAMETER) {
    gst_rtsp_message_take_body(message, nullptr, 0);
    gst_rtsp_message_remove_header(message, GST_RTSP_HDR_CONTENT_TYPE, -1);
  }
  return TRUE;
}

}  // namespace

void set_up_rtspsrc(gst::Playback& playback, GstElement* rtspsrc, bool is_in_launch) {
  // An element of a `launch`, such as `videorate`, may fill or wait out the time before a stamp.
  const GstClockTime lead_ns = is_in_launch ? 0 : RtpClock::kLeadNs;
  gst::on_signal<GstPad*>(playback, rtspsrc, "pad-added", [&playback, lead_ns](GstPad* pad) {
    stamp_packets(playback, pad, lead_ns);
  });
  const auto on_manager_pad = [&playback, rtspsrc](GstPad* pad) {
    if (!g_str_has_prefix(GST_OBJECT_NAME(pad), "recv_rtp_sink")) return;
    playback.probe(pad, GST_PAD_PROBE_TYPE_BUFFER, Renumbering(pad));
    keep_alive_over_tcp(playback, rtspsrc, pad);
  };
  gst::on_signal<GstElement*>(
      playback, rtspsrc, "new-manager", [&playback, on_manager_pad](GstElement* manager) {
        gst::on_signal<GstPad*>(playback, manager, "pad-added", on_manager_pad);
      });
  g_signal_connect(rtspsrc, "before-send", G_CALLBACK(empty_keep_alive), nullptr);
}

}  // namespace penstock::rtsp
