#include "plugins/sources/gstreamer/rtp_clock.hpp"

#include <algorithm>
#include <utility>

#include "plugins/sources/gstreamer/handles.hpp"

namespace penstock::gst {
namespace {

/// 0 for MPEG-TS, which has timestamps of its own inside.
int rate_hz_of(GstPad* pad) {
  const Handle<GstCaps> caps(gst_pad_get_current_caps(pad));
  const GstStructure* track = caps ? gst_caps_get_structure(caps.get(), 0) : nullptr;
  int rate_hz = 0;
  if (track && g_strcmp0(gst_structure_get_string(track, "encoding-name"), "MP2T") != 0) {
    gst_structure_get_int(track, "clock-rate", &rate_hz);
  }
  return rate_hz;
}

}  // namespace

void RtpClock::stamp(GstPad* pad, GstPadProbeInfo* info) {
  constexpr gsize kTimestampOffset = 4;
  GstBuffer* buffer = gst_pad_probe_info_get_buffer(info);
  std::uint32_t ticks = 0;
  if (gst_buffer_extract(buffer, kTimestampOffset, &ticks, sizeof ticks) != sizeof ticks) return;
  ticks = GUINT32_FROM_BE(ticks);
  if (!first_pts_) {
    if (!GST_BUFFER_PTS_IS_VALID(buffer)) return;
    first_pts_ = buffer->pts;
    last_ticks_ = ticks;
    rate_hz_ = rate_hz_of(pad);
  }
  if (rate_hz_ <= 0) return;
  // The signed difference sees through a wrap. A decoder would discard what lies before the start.
  const auto step = static_cast<std::int32_t>(ticks - std::exchange(last_ticks_, ticks));
  elapsed_ticks_ = std::max<std::int64_t>(elapsed_ticks_ + step, 0);
  info->data = buffer = gst_buffer_make_writable(buffer);
  buffer->pts = *first_pts_ + gst_util_uint64_scale_int(elapsed_ticks_, GST_SECOND, rate_hz_);
}

}  // namespace penstock::gst
