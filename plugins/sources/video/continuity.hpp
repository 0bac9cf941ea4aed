#pragma once

#include <gst/gst.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace penstock::gst {

/// Watches buffers for a sign that something was lost before them: a demuxer's or depayloader's
/// flag, or a hole in a capture device's count of frames.
class Continuity {
 public:
  bool breaks_at(const GstBuffer* buffer) {
    const bool counts =
        GST_BUFFER_OFFSET_IS_VALID(buffer) && buffer->offset_end == buffer->offset + 1;
    const bool jumps = counts && next_count_ && buffer->offset > *next_count_;
    next_count_ = counts ? std::optional(buffer->offset_end) : std::nullopt;
    return std::exchange(started_, true) && (jumps || GST_BUFFER_IS_DISCONT(buffer));
  }

 private:
  bool started_ = false;
  std::optional<std::uint64_t> next_count_;
};

}  // namespace penstock::gst
