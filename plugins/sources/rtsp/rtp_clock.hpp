#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>

namespace penstock::rtsp {

/// Stamps one track's RTP packets by the camera's own clock. GStreamer bends its stamps towards the
/// times of arrival, so that after a delay on the way, frames seem crowded together or lost.
class RtpClock {
 public:
  /// Room before the first stamp, since B-frames may be shown before the frame that came first.
  static constexpr GstClockTime kLeadNs = 10 * GST_SECOND;

  /// The first packet gets `first_ns`. No stamp is below 0.
  RtpClock(const GstCaps* format, GstClockTime first_ns);

  /// False for MPEG-TS, which has timestamps of its own inside and wants those of arrival.
  bool applies() const { return rate_hz_ > 0; }
  /// For each packet in turn, if it `applies`.
  GstClockTime stamp(std::uint32_t ticks);

 private:
  int rate_hz_ = 0;
  std::optional<std::uint32_t> last_ticks_;
  std::int64_t elapsed_ticks_ = 0;
};

/// The ticks in a second of RTP of this format, or 0 if it does not say.
int rate_hz_of(const GstCaps* format);

}  // namespace penstock::rtsp
