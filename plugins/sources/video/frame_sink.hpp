#pragma once

#include <gst/video/video.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/timeline.hpp"
#include "plugins/sources/video/burst_gate.hpp"
#include "plugins/sources/video/cuda_context.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/packet_ledger.hpp"

namespace penstock::gst {

/// Thins frames out to `max_fps`: it takes the first in each period.
class RateLimit {
 public:
  /// 0 takes all.
  explicit RateLimit(double max_fps) : max_fps_(max_fps) {}

  /// If it takes the frame: how many more it would have taken since the last, had they come.
  std::optional<std::uint64_t> take(const Timeline::Place& place);

 private:
  double max_fps_;
  std::int64_t last_period_ = -1;
};

/// What a video source keeps from one playback to the next.
struct FrameSchedule {
  Timeline timeline;
  RateLimit rate_limit;
  int rotate_degrees = 0;
  /// Of the file's present pass. A playback that takes over from a failed one passes over as many.
  std::uint64_t frames_taken = 0;
};

/// The end of a playback's pipeline: converts what needs it, lends slots to whichever element
/// writes the frames, and commits them on the streaming thread, so that a full ring holds the
/// decoder back. It must last until the playback's `run` has returned.
class FrameSink {
 public:
  /// Frames in the memory of `gpu`, which may be null, are committed where they lie.
  FrameSink(Playback& playback, Ingest& ingest, FrameSchedule& schedule, const CudaContext* gpu);
  FrameSink(const FrameSink&) = delete;
  FrameSink& operator=(const FrameSink&) = delete;

  GstElement* first() const { return convert_; }

 private:
  void on_input_event(GstEvent* event);
  void on_event(GstEvent* event);
  /// False leaves the query to the element.
  bool answer(GstQuery* query);
  void offer_pool(GstQuery* query);
  bool take(GstBuffer* buffer);
  PacketLedger& ledger(std::size_t index);
  void note_losses(const Timeline::Place& place, const Evidence& evidence);
  /// Reports no more than `room` of them.
  void report_losses(std::uint64_t room);
  bool commit(GstBuffer* buffer, const Timeline::Place& place);
  /// For a frame from an element that declined the pool.
  Handle<GstBuffer> copy_to_slot(GstBuffer* buffer);

  Playback& playback_;
  Ingest& ingest_;
  FrameSchedule& schedule_;
  const CudaContext* gpu_;
  Handle<GstAllocator> allocator_;
  GstElement* convert_;
  /// The input's, once known, which a conversion keeps to. Left to itself, `videoconvert` turns
  /// 4:4:4 into RGB, which it does less accurately than a stage.
  std::atomic<int> families_ = kAllFamilies;

  std::mutex ledgers_mutex_;
  std::deque<PacketLedger> ledgers_;  ///< One for each decoder that the playback has had.

  // The streaming thread's.
  std::uint64_t frames_seen_ = 0;
  GstSegment segment_{};
  GstVideoInfo info_{};
  FrameFormat format_;
  Orientation tagged_ = Orientation::upright;
  Continuity continuity_;  ///< Of frames that come raw.
  BurstGate gate_;
  LossFinder loss_finder_;
  Losses unreported_;
  std::optional<std::int64_t> last_pts_ns_;
};

}  // namespace penstock::gst
