#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>

namespace penstock::gst {

/// Belongs to the event.
inline const GstCaps* caps_of(GstEvent* event) {
  GstCaps* caps = nullptr;
  gst_event_parse_caps(event, &caps);
  return caps;
}

/// The buffer's running time in nanoseconds, if it has one.
inline std::optional<std::int64_t> stamp_of(const GstBuffer* buffer, const GstSegment& segment) {
  if (segment.format != GST_FORMAT_TIME) return std::nullopt;
  const GstClockTime stamp = gst_segment_to_running_time(&segment, GST_FORMAT_TIME, buffer->pts);
  if (!GST_CLOCK_TIME_IS_VALID(stamp)) return std::nullopt;
  return static_cast<std::int64_t>(stamp);
}

/// In nanoseconds, also for a time outside the segment, as a packet's may be.
inline std::optional<std::int64_t> running_time_of(GstClockTime time, const GstSegment& segment) {
  if (segment.format != GST_FORMAT_TIME || !GST_CLOCK_TIME_IS_VALID(time)) return std::nullopt;
  guint64 size = 0;
  const int sign = gst_segment_to_running_time_full(&segment, GST_FORMAT_TIME, time, &size);
  if (sign == 0) return std::nullopt;
  return sign * static_cast<std::int64_t>(size);
}

inline bool is_keyframe(const GstBuffer* buffer) {
  return !GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_DELTA_UNIT);
}

}  // namespace penstock::gst
