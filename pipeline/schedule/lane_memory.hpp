#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pipeline/plan/pipeline_plan.hpp"

namespace penstock {

/// The start of a job's table. The write-back's list of copies follows, then each stage's entries.
struct alignas(Copy) TableHeader {
  std::uint32_t count = 0;
  std::uint32_t ticket = 0;
};

/// One segment's table for jobs of up to so many rows. It is as short as that size allows, since
/// the gather moves all of it.
struct TableLayout {
  TableLayout(const PipelinePlan& plan, std::size_t segment, std::uint32_t rows);

  /// Whether a stage's results come back by the copy engine. While the link is busy both ways, that
  /// moves half as much again as the write-back kernel does, but it costs two more calls.
  bool copies_results(const Needs& needs) const {
    constexpr std::size_t kLeastBytes = std::size_t{256} << 10;
    return needs.result_bytes * max_rows >= kLeastBytes;
  }

  std::uint32_t max_rows;
  std::uint32_t max_items;
  std::uint32_t result_count = 0;  ///< Of those that the write-back moves.
  std::size_t result_bytes = 0;
  std::vector<std::size_t> entry_offsets;  ///< By place in the segment.
  std::size_t bytes;
};

/// The buffers that a lane's graphs are captured on, and which therefore never move.
struct LaneMemory {
  /// Places among the timestamps. The gather's comes with the completion; programs take the rest.
  static constexpr std::size_t kUploadStamp = 0;
  static constexpr std::size_t kGatherStamp = 1;

  explicit LaneMemory(const PipelinePlan& plan);

  // Pinned.
  Block host_table;
  Block gather_list;
  Block stamps;
  Block completion;

  // On the device.
  Block table;
  Block results;
  Block transfer_state;
  std::vector<Block> outputs;  ///< By stage.
  std::vector<Block> scratch;
};

}  // namespace penstock
