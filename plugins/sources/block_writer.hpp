#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/api/param.hpp"
#include "pipeline/api/source.hpp"
#include "plugins/sources/timeline.hpp"

namespace penstock {

/// `scale` and `channel_names`.
std::vector<Param> channel_params();

/// Of one sample of every channel.
std::size_t sample_bytes(const BlockFormat& format);

/// How long live input may be silent before what it has sent so far goes on without the rest.
/// `delivery_s` is the length of signal that it sends at a time.
std::int64_t quiet_ns(double delivery_s);

/// Cuts a stream of interleaved samples into blocks and commits them, with a `pts` that follows
/// the position. One thread at a time.
class BlockWriter {
 public:
  /// Starts a new series on `timeline`. `stop` cuts its pacing short.
  BlockWriter(Ingest& ingest, Timeline& timeline, const BlockFormat& format, std::stop_token stop);

  const BlockFormat& format() const { return format_; }
  std::size_t block_bytes() const { return block_bytes_; }
  /// False once the ring has refused a block.
  bool is_open() const { return open_; }

  /// Where the byte belongs that lies `ahead` of the next one, and the rest of its slot. What is
  /// written there is safe only while all that comes before it is appended in place.
  std::span<std::byte> place(std::size_t ahead);
  /// Slots from now on go on for so long behind their block, so that a packet fits in one piece.
  void set_slack(std::size_t bytes) { slack_bytes_ = bytes; }

  /// Commits each block that fills. Bytes that lie in their `place` are not copied.
  void append(std::span<const std::byte> bytes);
  /// Commits the whole samples that wait, as a short block.
  void flush();
  void skip(std::uint64_t missing);
  /// What follows does not continue what came before.
  void restart();

 private:
  std::int64_t duration_ns(std::uint64_t samples) const;

  Ingest& ingest_;
  Timeline& timeline_;
  BlockFormat format_;
  std::stop_token stop_;
  std::size_t sample_bytes_;
  std::size_t block_bytes_;
  std::size_t slack_bytes_ = 0;

  std::deque<Ref<Slot>> slots_;  ///< For the block being filled, and those after it.
  std::size_t filled_ = 0;
  std::int64_t began_ns_ = 0;   ///< When that block's first sample came, since the epoch.
  std::uint64_t position_ = 0;  ///< Of that sample, in the series.
  bool open_ = true;
};

}  // namespace penstock
