#pragma once

#include <atomic>
#include <optional>

#include "plugins/sources/gstreamer/inbox.hpp"
#include "plugins/sources/video/packet_placer.hpp"
#include "plugins/sources/video/ring_feeder.hpp"

namespace penstock {

/// The way of one pass's or one connection's packets to the ring. The reader's thread hands each to
/// the sinks that record and to the pool. The source's own thread takes what comes of them on.
class PacketFeed {
 public:
  /// The arguments outlive it. `inbox` is woken when there is something to `deliver`, and `stop` is
  /// the source's.
  PacketFeed(Ingest& ingest, VideoState& state, media::DecoderPool& pool, gst::Inbox& inbox,
             std::stop_token stop);
  PacketFeed(const PacketFeed&) = delete;
  PacketFeed& operator=(const PacketFeed&) = delete;

  // The reader's.

  PacketPlacer& placer() { return placer_; }
  /// Waits for room. False if `ending` comes first.
  bool add(PacketPlacer::Placed placed, const std::stop_token& ending);

  // The source's own thread's. They throw `SourceError`.

  /// A few pictures and losses at most. False once the ring takes no more.
  bool deliver();
  /// Once the reader has ended, however it did: decodes and delivers what has been read. Returns
  /// false if the ring has closed or the source was stopped.
  bool finish();
  const RingFeeder& feeder() const { return feeder_; }

 private:
  void join_pool(PacketPlacer::Placed first);
  void discard(DropReason reason);

  Ingest& ingest_;
  VideoState& state_;
  media::DecoderPool& pool_;
  gst::Inbox& inbox_;
  const std::stop_token stop_;
  PacketPlacer placer_;

  // Made at the first keyframe, before `has_joined_` is set.
  std::optional<media::Stream> stream_;
  std::optional<media::DecoderPool::Membership> membership_;
  std::atomic<bool> has_joined_ = false;

  RingFeeder feeder_;
  bool is_refused_ = false;  ///< The ring takes no more, or the stream has failed.
};

}  // namespace penstock
