#include "plugins/sources/rtsp/tcp_stream.hpp"

#include <algorithm>
#include <limits>

#include "pipeline/api/clock.hpp"

namespace penstock::rtsp {
namespace {

constexpr std::int64_t kFirstReportNs = kNsPerSecond;
constexpr std::int64_t kReportPeriodNs = 5 * kNsPerSecond;
/// A goodbye may overtake the last packets inside the server.
constexpr std::int64_t kAfterGoodbyeNs = kNsPerSecond / 4;
/// A recording that is within so much of its stated end, and silent for twice that, has ended.
constexpr std::int64_t kNearEndNs = kNsPerSecond;

}  // namespace

TcpStream::TcpStream(const gst::Server& server, gst::Secrets& secrets, std::string_view media,
                     const std::stop_token& stop)
    : session_(server, secrets, stop) {
  session_.open(media);
  opened_ns_ = steady_ns();
  report_due_ns_ = opened_ns_ + kFirstReportNs;
}

gst::Handle<GstBufferList> TcpStream::read() {
  gst::Handle<GstBufferList> list(gst_buffer_list_new());
  const auto is_empty = [&list] { return gst_buffer_list_length(list.get()) == 0; };
  try {
    while (!is_closed_ && is_empty()) {
      is_closed_ = !wait();
      while (const std::optional<Interleaved> packet = session_.next_packet()) {
        if (packet->channel == session_.rtp_channel()) {
          take({packet->bytes}, list.get());
        } else if (packet->channel == session_.rtcp_channel() && rtcp_.read(packet->bytes)) {
          heard_goodbye_ = true;
        }
      }
    }
  } catch (const Closed&) {
    is_closed_ = true;
  }
  if (!track_) throw SourceError(SourceState::unreachable, "the stream ended");
  return is_empty() ? nullptr : std::move(list);
}

bool TcpStream::wait() {
  std::int64_t end_ns = std::numeric_limits<std::int64_t>::max();
  if (is_near_end_) end_ns = steady_ns() + 2 * kNearEndNs;
  if (heard_goodbye_) end_ns = steady_ns() + kAfterGoodbyeNs;
  for (std::int64_t now_ns = steady_ns(); now_ns < end_ns; now_ns = steady_ns()) {
    if (now_ns >= report_due_ns_) {
      session_.send_report(rtcp_.report());
      report_due_ns_ = now_ns + kReportPeriodNs;
    }
    if (session_.read(std::min(report_due_ns_, end_ns))) return true;
  }
  return false;
}

void TcpStream::take(RtpPacket packet, GstBufferList* list) {
  if (!packet.is_valid()) return;
  if (!track_) {
    const auto& formats = session_.description().formats;
    const auto found = formats.find(packet.payload_type());
    if (found == formats.end()) return;
    GstCaps* format = found->second.get();
    track_ = {found->first, format, RtpSequence(rate_hz_of(format)),
              RtpClock(format, RtpClock::kLeadNs)};
  }
  if (packet.payload_type() != track_->payload_type) return track_->sequence.leave_out(packet);
  rtcp_.note_packet(packet);
  const RtpSequence::Place place = track_->sequence.place(packet);
  if (place.order == RtpSequence::Order::old) return;

  GstBuffer* buffer = gst_buffer_new_memdup(packet.bytes.data(), packet.bytes.size());
  gst_buffer_list_add(list, buffer);
  if (place.number != packet.number()) set_number(buffer, place.number);
  if (place.order == RtpSequence::Order::after_hole) {
    GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_DISCONT);
  }
  if (!track_->clock.applies()) {
    buffer->pts = buffer->dts = steady_ns() - opened_ns_;
    return;
  }
  buffer->pts = track_->clock.stamp(packet.ticks());
  const auto played_ns = static_cast<std::int64_t>(buffer->pts - RtpClock::kLeadNs);
  const std::int64_t duration_ns = to_ns(session_.duration_s());
  // A camera may state an end and go on past it.
  is_near_end_ = duration_ns > 0 && std::abs(duration_ns - played_ns) <= kNearEndNs;
}

}  // namespace penstock::rtsp
