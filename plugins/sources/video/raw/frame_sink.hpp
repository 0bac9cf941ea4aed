#pragma once

#include <gst/video/video.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "pipeline/api/source.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/video/frame_format.hpp"
#include "plugins/sources/video/raw/packet_ledger.hpp"
#include "plugins/sources/video/ring_pacer.hpp"
#include "plugins/sources/video/video_state.hpp"

namespace penstock::gst {

/// The end of a playback that gives raw frames, from a source that has them or from a decoder of
/// GStreamer's: one that `launch` names, or one for a codec that the pool lacks. It converts what
/// needs it, lends slots to whichever element writes the frames, and commits them on the streaming
/// thread, so that a full ring holds the decoder back. It must last until the playback's `run` has
/// returned.
class FrameSink {
 public:
  /// The arguments outlive it.
  FrameSink(Playback& playback, Ingest& ingest, VideoState& state);
  FrameSink(const FrameSink&) = delete;
  FrameSink& operator=(const FrameSink&) = delete;

  /// Adds its elements to the pipeline, which may be running, and returns the first.
  GstElement* build();

 private:
  void on_decoder(GstElement* decoder);
  void on_input_event(GstEvent* event);
  void on_event(GstEvent* event);
  /// False leaves the query to the element.
  bool answer(GstQuery* query);
  void offer_pool(GstQuery* query);
  bool take(GstBuffer* buffer);
  PacketLedger& ledger(std::size_t index);
  void report_losses(const Timeline::Place& place, const media::Evidence& evidence);
  bool commit(GstBuffer* buffer, Item item);
  /// For a frame from an element that declined the pool.
  Handle<GstBuffer> copy_to_slot(GstBuffer* buffer);

  Playback& playback_;
  Ingest& ingest_;
  VideoState& state_;
  Handle<GstAllocator> allocator_;
  /// The input's, once known, which a conversion keeps to. Left to itself, `videoconvert` turns
  /// 4:4:4 into RGB, which it does less accurately than a stage.
  std::atomic<int> families_ = kAllFamilies;

  std::mutex ledgers_mutex_;
  std::deque<PacketLedger> ledgers_;  ///< One for each decoder that the playback has had.

  // The streaming thread's.
  GstSegment segment_{};
  GstVideoInfo info_{};
  FrameFormat format_;
  Orientation tagged_ = Orientation::upright;
  Continuity continuity_;  ///< Of frames that come raw.
  RingPacer pacer_;
  media::LossFinder loss_finder_;
  std::optional<std::int64_t> last_pts_ns_;
};

}  // namespace penstock::gst
