#pragma once

#include <atomic>
#include <optional>

#include "plugins/media/packets/jpeg_framer.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/video/continuity.hpp"
#include "plugins/sources/video/packet_formats.hpp"
#include "plugins/sources/video/packet_placer.hpp"
#include "plugins/sources/video/ring_feeder.hpp"

namespace penstock::gst {

/// The end of a playback that gives compressed video. On the streaming thread it hands each packet
/// to the sinks that record and to the pool. On the source's own thread it takes what comes of them
/// to the ring. It must last until the playback's `run` has returned.
class PacketSink {
 public:
  /// The arguments outlive it. `stop` is the source's.
  PacketSink(Playback& playback, Ingest& ingest, VideoState& state, media::DecoderPool& pool,
             std::stop_token stop);
  PacketSink(const PacketSink&) = delete;
  PacketSink& operator=(const PacketSink&) = delete;

  /// Adds its elements to the running pipeline, and returns the first.
  GstElement* build(const PacketFormat& format);

  /// After `run`, however that ended: decodes and delivers what has been read. Returns false if the
  /// ring has closed or the source was stopped. Throws `SourceError`.
  bool finish();
  /// After `finish`: whether packets came, and none of them gave a picture.
  bool gave_nothing() const { return has_packets_ && !feeder_.has_fed(); }

 private:
  // The streaming thread's.
  void on_event(GstEvent* event);
  void on_buffer(GstBuffer* buffer);
  void frame_jpegs(ReadPacket piece);
  void add_jpeg(const media::JpegFramer::Jpeg& jpeg);
  void add(ReadPacket packet);
  void join_pool(PacketPlacer::Placed first);

  // The source's own thread's.
  void deliver();
  void discard(DropReason reason);

  Playback& playback_;
  Ingest& ingest_;
  VideoState& state_;
  media::DecoderPool& pool_;
  const std::stop_token stop_;

  media::Codec codec_ = media::Codec::h264;
  Handle<GstCaps> caps_;
  GstSegment segment_{};
  std::int64_t frame_ns_ = 0;  ///< By the caps' rate; 0 if they have none.
  Orientation tagged_ = Orientation::upright;
  Continuity continuity_;
  PacketPlacer placer_;
  bool has_packets_ = false;
  media::JpegFramer jpegs_;
  ReadPacket next_jpeg_;  ///< Less its bytes.
  media::Coding jpeg_coding_;

  // Made at the first keyframe, before `has_joined_` is set.
  std::optional<media::Stream> stream_;
  std::optional<media::DecoderPool::Membership> membership_;
  std::atomic<bool> has_joined_ = false;

  RingFeeder feeder_;
  bool is_refused_ = false;  ///< The ring takes no more, or the stream has failed.
};

}  // namespace penstock::gst
