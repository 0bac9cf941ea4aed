#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "pipeline/api/sink.hpp"

namespace penstock {

/// One block as its source commits it, whether or not the ring then has room for it.
struct SampleBlock {
  std::span<const std::byte> bytes;  ///< Interleaved raw counts, valid during the call only.
  BlockFormat format;
  std::uint32_t length = 0;    ///< Samples per channel.
  std::uint64_t position = 0;  ///< Of its first sample. Lost ones count, so a gap is a jump in it.
  std::int64_t pts_ns = 0;
  std::int64_t time_ns = 0;
  bool restarts = false;  ///< It is the first, or follows a reconnect, a loop or another format.
};

/// A sink that gets the blocks of every source of samples as well as the packets of every camera.
class TakesSamples : public TakesPackets {
 public:
  /// That source's thread, ahead of the block's records, at any time from `open` to the destructor.
  /// It must not wait for output.
  virtual void take_samples(const SourceInfo& source, const SampleBlock& block) = 0;
};

}  // namespace penstock
