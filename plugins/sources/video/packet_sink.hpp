#pragma once

#include "plugins/media/packets/jpeg_framer.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/video/continuity.hpp"
#include "plugins/sources/video/packet_feed.hpp"
#include "plugins/sources/video/packet_formats.hpp"

namespace penstock::gst {

/// The end of a playback that gives compressed video, which it feeds to the pool. It must last
/// until the playback's `run` has returned.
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
  bool finish() { return feed_.finish(); }
  /// After `finish`: whether packets came, and none of them gave a picture.
  bool gave_nothing() const { return has_packets_ && !feed_.feeder().has_fed(); }

 private:
  // The streaming thread's.
  void on_event(GstEvent* event);
  void on_buffer(GstBuffer* buffer);
  void frame_jpegs(ReadPacket piece);
  void add_jpeg(const media::JpegFramer::Jpeg& jpeg);
  void add(ReadPacket packet);

  Playback& playback_;
  VideoState& state_;
  PacketFeed feed_;

  media::Codec codec_ = media::Codec::h264;
  Handle<GstCaps> caps_;
  GstSegment segment_{};
  std::int64_t frame_ns_ = 0;  ///< By the caps' rate; 0 if they have none.
  Orientation tagged_ = Orientation::upright;
  Continuity continuity_;
  bool has_packets_ = false;
  bool has_parts_ = false;  ///< Each buffer is a part of a multipart reply.
  media::JpegFramer jpegs_;
  ReadPacket next_jpeg_;  ///< Less its bytes.
  media::Coding jpeg_coding_;
};

}  // namespace penstock::gst
