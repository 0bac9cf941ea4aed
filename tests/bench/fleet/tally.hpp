#pragma once

#include <vector>

#include "pipeline/api/clock.hpp"
#include "tests/bench/fleet/record_tail.hpp"
#include "tests/bench/rtsp/cameras.hpp"

namespace penstock::bench {

/// The time that is measured, by `steady_ns`.
struct Window {
  double seconds() const { return to_seconds(until_ns - from_ns); }

  std::int64_t from_ns;
  std::int64_t until_ns;
};

/// What became of the frames of one camera, or of several.
struct FrameTally {
  FrameTally& operator+=(const FrameTally& other);
  double processed() const { return static_cast<double>(latencies_ms.size()); }

  /// The frames that were due in the window, whether or not the service was connected.
  double sent = 0;
  /// One for each of those that has a record, however late it came.
  std::vector<double> latencies_ms;
  /// Of those, the ones that must have a box on the block, and the ones that have.
  double boxes_owed = 0;
  double boxes_found = 0;
  /// The records that were written in the window, whenever their frames were sent.
  double written = 0;
  /// Frames with no record, from the first keyframe that was sent until the window.
  double lost_before = 0;
  /// Records for a frame that already had one, or that came after a later frame's.
  double out_of_order = 0;
  double crossings = 0;
};

/// Finds the frame that each record is of, and counts.
FrameTally tally(const Clip& clip, const RtspCameras& cameras, std::size_t camera,
                 const SourceRecords& records, const Window& window);

}  // namespace penstock::bench
