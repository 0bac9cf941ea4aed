#include "plugins/sources/rtsp/rtp_clock.hpp"

#include <algorithm>

#include "plugins/sources/rtsp/description.hpp"

namespace penstock::rtsp {

RtpClock::RtpClock(const GstCaps* format, GstClockTime first_ns) {
  if (!format || is_transport_stream(format)) return;
  rate_hz_ = rate_hz_of(format);
  elapsed_ticks_ = static_cast<std::int64_t>(gst_util_uint64_scale(first_ns, rate_hz_, GST_SECOND));
}

GstClockTime RtpClock::stamp(std::uint32_t ticks) {
  // The signed difference sees through a wrap.
  const auto step = static_cast<std::int32_t>(ticks - last_ticks_.value_or(ticks));
  last_ticks_ = ticks;
  elapsed_ticks_ = std::max<std::int64_t>(elapsed_ticks_ + step, 0);
  return gst_util_uint64_scale_int(elapsed_ticks_, GST_SECOND, rate_hz_);
}

int rate_hz_of(const GstCaps* format) {
  int rate_hz = 0;
  gst_structure_get_int(gst_caps_get_structure(format, 0), "clock-rate", &rate_hz);
  return std::max(rate_hz, 0);
}

}  // namespace penstock::rtsp
