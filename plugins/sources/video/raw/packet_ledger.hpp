#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pipeline/api/source.hpp"
#include "plugins/media/packets/loss_finder.hpp"
#include "plugins/sources/gstreamer/playback.hpp"
#include "plugins/sources/video/continuity.hpp"
#include "plugins/sources/video/raw/decoder_queue.hpp"

namespace penstock::gst {

/// Which decoder a frame came from, and from which of its packets. It travels on the buffer.
struct Origin {
  std::size_t ledger = 0;
  std::uint64_t packet = 0;
};

std::optional<Origin> origin_of(GstBuffer* buffer);

/// Follows each packet through one of GStreamer's decoders, to learn which gave no picture and to
/// tap them. Only a decoded frame has a place on the timeline, so a packet waits here for the first
/// frame that needs it. It must last until the playback's `run` has returned.
class PacketLedger {
 public:
  /// Where a frame is on the timeline, and so the packets around it.
  struct Anchor {
    std::optional<std::int64_t> stamp_ns;
    std::int64_t pts_ns = 0;
    std::int64_t time_ns = 0;
    Orientation orientation = Orientation::upright;
    bool restarts = false;
    std::uint32_t width = 0;
    std::uint32_t height = 0;
  };

  /// `index` goes into each `Origin`.
  PacketLedger(Playback& playback, Ingest& ingest, GstElement* decoder, std::size_t index);
  PacketLedger(const PacketLedger&) = delete;
  PacketLedger& operator=(const PacketLedger&) = delete;

  // The rest is for the thread that takes the frames, in this order for each.

  std::optional<std::int64_t> stamp_of_packet(std::uint64_t packet);
  /// By `steady_ns`, when the decoder got the packet; and whether a loss may have damaged it.
  std::pair<std::int64_t, bool> history_of(std::uint64_t packet);
  /// Taps all packets up to this one.
  void tap(std::uint64_t packet, const Anchor& anchor);
  /// Closes the entries of this packet and of those that should have been shown before it.
  media::Evidence settle(std::uint64_t packet);

 private:
  enum class Fate : std::uint8_t { open, decoded, skipped, settled };

  struct Entry {
    std::uint64_t number = 0;
    std::optional<std::int64_t> stamp_ns;
    std::optional<std::int64_t> decode_stamp_ns;
    bool is_keyframe = false;
    bool is_whole_picture = false;  ///< Its format has no fields or hidden frames.
    bool follows_break = false;
    bool is_damaged = false;
    std::int64_t read_ns = 0;
    Fate fate = Fate::open;
    std::shared_ptr<Packet> untapped;
  };

  void on_event(GstEvent* event);
  GstPadProbeReturn on_packet(GstPad* pad, GstPadProbeInfo* info);
  std::shared_ptr<Packet> copy_of(GstBuffer* buffer) const;
  // These need `mutex_`.
  Entry* find(std::uint64_t packet);
  std::shared_ptr<Packet> take_untapped(Entry& entry);

  Playback& playback_;
  Ingest& ingest_;
  std::size_t index_;

  // Of the thread that feeds the decoder.
  std::optional<DecoderQueue> queue_;
  GstSegment segment_{};
  std::shared_ptr<const std::string> caps_;
  Continuity continuity_;
  bool is_damaged_ = false;  ///< From a loss to the next keyframe.
  std::uint64_t packets_ = 0;

  std::mutex mutex_;
  std::deque<Entry> entries_;  ///< Numbered without a hole.
  std::size_t untapped_bytes_ = 0;
  std::uint64_t forgotten_skips_ = 0;

  // Of the thread that takes the frames.
  std::shared_ptr<const std::string> tapped_caps_;
  std::string tapped_text_;  ///< Those caps as they came, and a JPEG's width.
};

}  // namespace penstock::gst
