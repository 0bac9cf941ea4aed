#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "pipeline/api/takes_samples.hpp"

namespace penstock {

/// A copy of a sensor's block, in the source's own width. Holding its slot instead would take
/// pinned memory from the sources.
struct KeptBlock {
  KeptBlock(const SourceInfo& from, const SampleBlock& block);

  bool is_complex() const;
  /// Whether it is of doubles, or has a count with more digits than a float holds.
  bool needs_doubles() const;
  /// Interleaved, and in the source's units: what its stages see.
  std::vector<double> values() const;

  /// Its own, for the scale: another may have taken that name by the time it is written.
  std::shared_ptr<SourceHandle> source;
  std::vector<std::byte> bytes;
  BlockFormat format;
  std::uint32_t length;
  std::uint64_t position;
  std::int64_t time_ns;  ///< As its records have it.
};

}  // namespace penstock
