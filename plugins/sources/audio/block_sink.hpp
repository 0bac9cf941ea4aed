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
  BlockSink(Playback& playback, Ingest& ingest, Timeline& timeline, const Setting& params);
  BlockSink(const BlockSink&) = delete;
  BlockSink& operator=(const BlockSink&) = delete;

  GstElement* first() const { return convert_; }

  /// After the playback's `run`: commits the samples that are left.
  void finish();

 private:
  void on_event(GstEvent* event);
  void set_format(const BlockFormat& format);
  bool take(GstBuffer* buffer);
  void flush_if_quiet();

  Playback& playback_;
  Ingest& ingest_;
  Timeline& timeline_;
  const Setting& params_;
  GstElement* convert_;

  /// Held by the streaming thread as it works, and tried by the source's own.
  std::mutex mutex_;
  GstSegment segment_{};
  std::optional<BlockWriter> blocks_;
  std::optional<GapFinder> gaps_;
  std::int64_t quiet_at_ns_ = 0;
};

}  // namespace penstock::gst
