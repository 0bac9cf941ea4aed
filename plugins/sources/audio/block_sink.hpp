#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "plugins/sources/audio/gap_finder.hpp"
#include "plugins/sources/block_writer.hpp"
#include "plugins/sources/gstreamer/playback.hpp"

namespace penstock::gst {

/// The end of a playback's pipeline: converts the audio that needs it, and commits blocks on the
/// streaming thread, so that a full ring holds the decoder back. It must last until the playback's
/// `run` has returned, and its arguments as long as itself.
class BlockSink {
 public:
  BlockSink(Playback& playback, Ingest& ingest, Timeline& timeline);
  BlockSink(const BlockSink&) = delete;
  BlockSink& operator=(const BlockSink&) = delete;

  GstElement* first() const { return convert_; }

  /// Commits the samples that wait for their block to fill.
  void flush();

 private:
  /// What lasts as long as a format.
  struct Stream {
    BlockWriter blocks;
    GapFinder gaps;
  };

  void hide_channels(GstPadProbeInfo* info);
  void on_event(GstEvent* event);
  bool take(GstBuffer* buffer);
  void flush_if_quiet();

  Playback& playback_;
  Ingest& ingest_;
  Timeline& timeline_;
  GstElement* convert_;

  // The streaming thread's.
  GstSegment segment_{};
  int channels_ = 1;
  BlockFormat format_;

  /// Held by the streaming thread as it works, and tried by the source's own.
  std::mutex mutex_;
  std::optional<Stream> stream_;
  std::int64_t quiet_at_ns_ = 0;
};

}  // namespace penstock::gst
