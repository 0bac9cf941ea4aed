#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>

namespace penstock::gst {

/// Stamps one track's RTP packets by the camera's own clock. GStreamer bends its stamps towards the
/// times of arrival, so that after a delay on the way, frames seem crowded together or lost.
class RtpClock {
 public:
  /// For a probe of buffers on `pad`.
  void stamp(GstPad* pad, GstPadProbeInfo* info);

 private:
  int rate_hz_ = 0;  ///< 0 leaves the stamps as they are.
  std::optional<GstClockTime> first_pts_;
  std::uint32_t last_ticks_ = 0;
  std::int64_t elapsed_ticks_ = 0;
};

}  // namespace penstock::gst
